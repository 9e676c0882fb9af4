"""Telling whether another site made the browser send a request."""

from urllib.parse import urlsplit

from pydantic import HttpUrl
from starlette.datastructures import Headers
from starlette.types import Scope


def is_cross_site(scope: Scope, public_url: HttpUrl) -> bool:
    """By two headers that a page cannot set. A program sends neither, and may pass.

    Browsers send Sec-Fetch-Site only to HTTPS and loopback, but Origin with every POST. A proxy
    may have rewritten Host, so the public address counts as ours too.
    """
    headers = Headers(scope=scope)
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if site == "same-origin":
        return False
    # Following a link, such as an alert's, is cross-site too.
    if site in ("cross-site", "same-site") and scope["method"] not in ("GET", "HEAD"):
        return True
    if origin is None:
        return False
    public = urlsplit(str(public_url))
    if origin.lower() == f"{public.scheme}://{public.netloc}":
        return False
    return origin.partition("://")[2].lower() != headers.get("host", "localhost").lower()
