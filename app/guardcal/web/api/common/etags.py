"""Replies with an ETag, which are a 304 for a caller who already has the body."""

from fastapi import Response
from starlette.types import Scope

from guardcal.runtime.thresholds import etag_of
from guardcal.web.auth import header


def conditional(scope: Scope, body: bytes, etag: str | None = None) -> Response:
    etag = etag or etag_of(body)
    headers = {"ETag": etag, "Cache-Control": "no-cache"}
    known = header(scope, b"if-none-match")
    if known and (etag in known or known == "*"):
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type="application/json")
