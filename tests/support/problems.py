def refused(reply, status=422):
    """The `detail` of a reply, which must be a problem+json with this status."""
    assert (reply.status_code, reply.headers["content-type"]) == (
        status,
        "application/problem+json",
    ), reply.text
    assert reply.json()["status"] == status
    return reply.json()["detail"]
