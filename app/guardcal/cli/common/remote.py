"""Calls from the command line to a running service."""

import os
import re
from contextlib import suppress
from typing import Any

import httpx

from guardcal.domain.errors import (
    GuardcalError,
    InvalidInputError,
    NotFoundError,
    TooLargeError,
    UnavailableError,
)
from guardcal.domain.names import PATTERN_MEANINGS, SOURCE_PATTERN, WILDCARD

DEFAULT_URL = "http://127.0.0.1:8000"

_FAILURES: dict[int, type[GuardcalError]] = {413: TooLargeError} | dict.fromkeys(
    (429, 502, 503, 504), UnavailableError
)
_PROXY_ADVICE = {
    413: "A proxy limits the size of a request: in nginx, raise client_max_body_size.",
    429: "A proxy limits the rate of requests.",
    502: "A proxy cannot reach guardcal, which may be restarting.",
    503: "A proxy is overloaded, or cannot reach guardcal.",
    504: "A proxy stopped waiting for guardcal: in nginx, raise proxy_read_timeout.",
}


def connect() -> httpx.Client:
    """A client for the service at GUARDCAL_URL, with GUARDCAL_API_KEY if that is set."""
    key = os.environ.get("GUARDCAL_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise GuardcalError("GUARDCAL_API_KEY holds characters that no key has.")
    try:
        return httpx.Client(
            base_url=os.environ.get("GUARDCAL_URL") or DEFAULT_URL,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(300, connect=5),
        )
    except httpx.InvalidURL as error:
        raise GuardcalError(f"GUARDCAL_URL is not a URL: {error}") from error


def stream_path(source: str, route: str = "") -> str:
    """Checked here, since a source of `..` would turn a stream's route into the service's."""
    if not re.fullmatch(SOURCE_PATTERN, source):
        raise InvalidInputError(f"The source {PATTERN_MEANINGS[SOURCE_PATTERN]}.")
    return f"/v1/sources/{source}{route}"


def send(
    client: httpx.Client,
    method: str,
    path: str,
    *,
    body: object = None,
    headers: dict[str, str] | None = None,
    **query: str | float | None,
) -> Any:
    """The decoded reply. A refusal is raised in the service's own words."""
    params = {name: value for name, value in query.items() if value is not None}
    where = client.base_url.copy_with(userinfo=b"")
    try:
        reply = client.request(method, path, params=params, json=body, headers=headers)
    except httpx.TransportError as error:
        raise UnavailableError(
            f"Cannot reach guardcal at {where} ({error}). "
            "Start it with `guardcal serve`, or set GUARDCAL_URL."
        ) from error
    except ValueError as error:
        raise GuardcalError(
            f"The request cannot be sent ({error}). Check the arguments."
        ) from error
    if not reply.is_success:
        raise _FAILURES.get(reply.status_code, GuardcalError)(_refusal(reply, where))
    try:
        return reply.json() if reply.content else None
    except ValueError as error:
        raise GuardcalError(
            f"The reply from {where} was not JSON, so that is not guardcal. Check GUARDCAL_URL."
        ) from error


def _refusal(reply: httpx.Response, where: httpx.URL) -> str:
    """The service explains itself. From a proxy's error page, only the status is taken."""
    with suppress(ValueError, KeyError, TypeError):
        return str(reply.json()["detail"])
    answer = f"{where} answered {reply.status_code} {reply.reason_phrase}".rstrip()
    if reply.has_redirect_location:
        return f"{answer}, pointing to {reply.headers['Location']}. Correct GUARDCAL_URL."
    usual = "That is not guardcal's own answer. Check GUARDCAL_URL, and any proxy in between."
    return f"{answer}. {_PROXY_ADVICE.get(reply.status_code, usual)}"


def call(method: str, path: str, *, body: object = None, **query: str | float | None) -> Any:
    """One request on a connection of its own."""
    with connect() as client:
        return send(client, method, path, body=body, headers=None, **query)


def call_pages(path: str, field: str, **query: str | float | None) -> list[Any]:
    """Every item of a list route."""
    items, cursor = [], None
    while True:
        page = call("GET", path, body=None, cursor=cursor, **query)
        items += page[field]
        if not (cursor := page["next_cursor"]):
            return items


def require_streams(source: str | None, detector: str | None) -> None:
    """So that a misspelt name is not taken for a stream where all is well."""
    names = {"source": source, "detector": detector}
    given = " and ".join(f"{kind} {name!r}" for kind, name in names.items() if name is not None)
    if given and not call("GET", "/v1/sources", body=None, limit=1, **names)["sources"]:
        hint = " --detector takes one name, not a pattern." if WILDCARD in (detector or "") else ""
        raise NotFoundError(f"No stream has {given}.{hint} `guardcal status --all` lists them.")


def is_detector_pattern(detector: str | None) -> bool:
    """A detector's name may hold `*`, so it is taken for a pattern only if no stream has it."""
    if WILDCARD not in (detector or ""):
        return False
    return not call("GET", "/v1/sources", detector=detector, limit=1)["sources"]


def matching_streams(source: str | None, detector: str | None) -> list[dict[str, Any]]:
    """As `GET /v1/sources` lists them. A filter that matches none is an error."""
    streams = call_pages("/v1/sources", "sources", source=source, detector=detector, panels=True)
    if not streams:
        require_streams(source, detector)
    return streams
