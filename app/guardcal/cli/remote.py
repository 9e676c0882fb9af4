"""Calls from the command line to a running service."""

import os
from typing import Annotated, Any
from urllib.parse import quote

import httpx
import typer

from guardcal.domain.errors import GuardcalError, UnavailableError

DEFAULT_URL = "http://127.0.0.1:8000"

Source = Annotated[str, typer.Argument(help="The traffic source.", show_default=False)]
Detector = Annotated[str, typer.Option(help="The detector, with its version.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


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
    return f"/v1/sources/{quote(source, safe='')}{route}"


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
    try:
        reply = client.request(method, path, params=params, json=body, headers=headers)
        decoded = reply.json() if reply.content else None
    except httpx.TransportError as error:
        raise UnavailableError(
            f"Cannot reach guardcal at {client.base_url} ({error}). "
            "Start it with `guardcal serve`, or set GUARDCAL_URL."
        ) from error
    except ValueError as error:
        raise GuardcalError(
            f"The exchange with {client.base_url} was not JSON ({error}). "
            "Check the arguments and GUARDCAL_URL."
        ) from error
    if reply.is_success:
        return decoded
    detail = decoded.get("detail") if isinstance(decoded, dict) else None
    failure = UnavailableError if reply.status_code == 503 else GuardcalError
    raise failure(detail or f"{client.base_url} answered {reply.status_code}.")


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
