"""Bounding what requests may hold in memory, before anything parses them."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from guardcal.domain.errors import (
    GuardcalError,
    TooLargeError,
    UnavailableError,
    UnsupportedMediaError,
)
from guardcal.runtime.rooms import Claim, Room
from guardcal.runtime.settings import Settings
from guardcal.web.auth import PROBES, caller_of, caller_or_stranger, header, is_api
from guardcal.web.json_limits import check_shape
from guardcal.web.problems import refusal

READ_SECONDS = 60
PAUSE_SECONDS = 10
"""An upload that sends nothing for so long is taken to have stalled."""
MAX_REQUESTS = 2_000
"""Under way at once, with a body and again without: a flood of posts must not stop reads."""
MAX_FORM_BYTES = 2**14
UNCOUNTED_BYTES = 2**16
"""Of each body. uvicorn buffers as much unasked, and it lets pins and small posts past uploads."""


class BodyLimits:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._bytes = Room(settings.max_pending_bytes, "Too much is being uploaded")
        self._requests = {
            has_body: Room(MAX_REQUESTS, "Too many requests are waiting")
            for has_body in (True, False)
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        has_body, counted = _has_body(scope), scope["path"] not in PROBES
        try:
            # Connections are no limit: a request goes on waiting after its sender has given up.
            place = self._requests[has_body].claim(caller_or_stranger(scope), int(counted))
        except UnavailableError as error:
            return await refusal(error)(scope, receive, send)
        with place:
            return await (self._with_body if has_body else self._app)(scope, receive, send)

    async def _with_body(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._bytes.claim(caller_or_stranger(scope)) as held:
            try:
                form = _is_form(scope)
                if not form:
                    self._check_headers(scope)
                body = await self._read(receive, held)
                if not form:
                    check_shape(body, self._settings)
            except GuardcalError as error:
                await refusal(error)(scope, receive, send)
            except ClientDisconnect:
                pass
            else:
                await self._app(scope, _replaying(body, receive), send)

    def _check_headers(self, scope: Scope) -> None:
        caller_of(scope)
        if _media_type(scope) != "application/json":
            raise UnsupportedMediaError("Send the body with Content-Type: application/json.")
        if (header(scope, b"content-encoding") or "identity") != "identity":
            raise UnsupportedMediaError("Send the body uncompressed.")
        self._check_size(int(header(scope, b"content-length") or 0))

    def _check_size(self, size: int) -> None:
        if size > self._settings.max_body_bytes:
            raise TooLargeError(
                f"The body is over the limit of {self._settings.max_body_bytes:,} bytes. "
                "Send the scores in several requests."
            )

    async def _read(self, receive: Receive, held: Claim) -> bytes:
        parts, size, now = [], 0, asyncio.get_running_loop().time
        deadline = now() + READ_SECONDS
        try:
            while True:
                async with asyncio.timeout_at(min(now() + PAUSE_SECONDS, deadline)):
                    message = await receive()
                if message["type"] == "http.disconnect":
                    raise ClientDisconnect
                parts.append(message["body"])
                size += len(parts[-1])
                self._check_size(size)
                held.add(min(len(parts[-1]), size - UNCOUNTED_BYTES))
                if not message.get("more_body"):
                    return b"".join(parts)
        except TimeoutError:
            raise UnavailableError(
                f"The body paused for {PAUSE_SECONDS} s, or took over {READ_SECONDS} s to arrive."
            ) from None


def _media_type(scope: Scope) -> str:
    return (header(scope, b"content-type") or "").partition(";")[0].strip().lower()


def _is_form(scope: Scope) -> bool:
    """A page's form is let in with no key, as signing in must be, because it is small."""
    if is_api(scope) or _media_type(scope) != "application/x-www-form-urlencoded":
        return False
    length = header(scope, b"content-length")
    if length is None or header(scope, b"transfer-encoding") or int(length) > MAX_FORM_BYTES:
        raise TooLargeError(f"A form needs a Content-Length of at most {MAX_FORM_BYTES:,} bytes.")
    return True


def _has_body(scope: Scope) -> bool:
    length = header(scope, b"content-length")
    return header(scope, b"transfer-encoding") is not None if length is None else int(length) > 0


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
