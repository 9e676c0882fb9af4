"""Calling a server with one key after another."""


def ask(server, key, method, path, body=None, **query):
    """The raw reply. `key` is a secret, or None to send none."""
    request = server.http.build_request(method, path, json=body, params=query)
    request.headers.pop("Authorization", None)
    if key:
        request.headers["Authorization"] = f"Bearer {key}"
    return server.http.send(request)
