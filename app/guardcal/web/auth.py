"""Who is calling. With keys off, it keeps web pages from driving the service instead."""

import asyncio
import base64
import ipaddress
import time
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import cookie_parser
from starlette.types import ASGIApp, Receive, Scope, Send

from guardcal.domain.access import ANONYMOUS, KEY_PREFIX, Caller
from guardcal.domain.errors import ForbiddenError, UnauthenticatedError, UnavailableError
from guardcal.runtime.keyring import Keyring
from guardcal.runtime.service import Service
from guardcal.web.cross_site import is_cross_site
from guardcal.web.problems import refusal

_CALLER = "guardcal.caller"
_STRANGER = Caller("stranger", scopes=(), sources=())
PROBES = ("/healthz", "/readyz")
SESSION_COOKIE = "guardcal_session"
_API = ("/v1/", "/ofrep/")


def caller_of(scope: Scope) -> Caller:
    caller: Caller | None = scope[_CALLER]
    if caller is None:
        raise UnauthenticatedError(_why_unknown(scope))
    return caller


def _why_unknown(scope: Scope) -> str:
    if _secret(scope):
        return (
            "The API key is wrong, or has been revoked. Check that it was copied whole, "
            "or have an admin issue another with `guardcal keys create`."
        )
    how = "Send one as Authorization: Bearer KEY"
    if header(scope, b"authorization"):
        return f"The Authorization header does not hold an API key in the form needed. {how}."
    return (
        f"No API key was sent. {how}. The commands and clients take it from GUARDCAL_API_KEY, "
        "and /docs from its Authorize button."
    )


def caller_or_stranger(scope: Scope) -> Caller:
    """Whose share the request comes out of. Requests with no valid key have one between them."""
    return scope[_CALLER] or _STRANGER


def is_api(scope: Scope) -> bool:
    """Whatever a browser sends unasked, as it does cookies and Basic credentials, opens no API."""
    return bool(scope["path"].startswith(_API))


def header(scope: Scope, name: bytes) -> str | None:
    for key, value in scope["headers"]:
        if key == name:
            return str(value.decode("latin-1"))
    return None


class Authentication:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service
        settings = service.settings
        listed = (_name_of(host.strip()) for host in settings.allowed_hosts.split(","))
        self._hosts = {"localhost", settings.public_url.host, *filter(None, listed)}
        self._asking, self._asked_at = asyncio.Lock(), 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            if keyring := self._service.keyring:
                scope[_CALLER] = await self._identify(scope, keyring)
            else:
                scope[_CALLER] = ANONYMOUS
                if scope["path"] not in PROBES and (error := self._foreign(scope)):
                    return await refusal(error)(scope, receive, send)
        return await self._app(scope, receive, send)

    async def _identify(self, scope: Scope, keyring: Keyring) -> Caller | None:
        if token := _session(scope):
            if not keyring.caller_in_session(token):
                await self._catch_up(keyring)
            if caller := keyring.caller_in_session(token):
                return caller
        if not (secret := _secret(scope)):
            return None
        caller = keyring.caller(secret)
        if caller is None and secret.startswith(KEY_PREFIX) and self._service.database_up:
            await self._catch_up(keyring)
            caller = keyring.caller(secret)
        return caller

    async def _catch_up(self, keyring: Keyring) -> None:
        """Reload the keys, since another replica may have issued this one a moment ago.

        Requests share a query, or a fleet with a revoked key would take every thread.
        """
        arrived = time.monotonic()
        async with self._asking:
            if self._asked_at <= arrived and self._service.database_up:
                self._asked_at = time.monotonic()
                with suppress(UnavailableError):
                    await asyncio.to_thread(keyring.refresh)

    def _foreign(self, scope: Scope) -> ForbiddenError | None:
        host = header(scope, b"host") or "localhost"
        if not self._is_ours(host):
            return ForbiddenError(
                f"Without keys, the Host {host[:200]!r} is refused. "
                "Set GUARDCAL_ADMIN_KEY, or add it to GUARDCAL_ALLOWED_HOSTS."
            )
        if is_cross_site(scope, self._service.settings.public_url):
            return ForbiddenError("Without keys, requests from another Origin are refused.")
        return None

    def _is_ours(self, host: str) -> bool:
        """Whether the Host is allowed. Any IP address is, since DNS rebinding needs a name."""
        name = _name_of(host)
        try:
            return name in self._hosts or bool(ipaddress.ip_address(name))
        except ValueError:
            return False


def _name_of(host: str) -> str:
    """A host in lower case and without its port; empty if it is malformed."""
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _session(scope: Scope) -> str | None:
    cookies = None if is_api(scope) else header(scope, b"cookie")
    return cookie_parser(cookies).get(SESSION_COOKIE) if cookies else None


def _secret(scope: Scope) -> str | None:
    scheme, _, credentials = (header(scope, b"authorization") or "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip()
    if scheme.lower() != "basic" or scope["method"] != "GET" or is_api(scope):
        return None
    try:
        user, _, password = base64.b64decode(credentials).decode().partition(":")
    except ValueError:
        return None
    return password or user
