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
from guardcal.runtime.settings import Settings
from guardcal.web.auth import PROBES, caller_of, header
from guardcal.web.json_limits import check_shape
from guardcal.web.problems import refusal

READ_SECONDS = 60
MAX_REQUESTS = 2_000
"""Under way at once, with a body and again without: a flood of posts must not stop reads."""


class _Upload:
    size = 0


class BodyLimits:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._held = 0
        """Bytes of the bodies of all requests under way."""
        self._under_way = {True: 0, False: 0}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        has_body = _has_body(scope)
        # Connections are no limit: a request goes on waiting after its sender has given up.
        if self._under_way[has_body] >= MAX_REQUESTS and scope["path"] not in PROBES:
            busy = UnavailableError("Too many requests are waiting. Try again shortly.")
            return await refusal(busy)(scope, receive, send)
        self._under_way[has_body] += 1
        try:
            await (self._with_body if has_body else self._app)(scope, receive, send)
        finally:
            self._under_way[has_body] -= 1

    async def _with_body(self, scope: Scope, receive: Receive, send: Send) -> None:
        upload = _Upload()
        try:
            self._check_headers(scope)
            body = await self._read(receive, upload)
            check_shape(body, self._settings)
        except GuardcalError as error:
            await refusal(error)(scope, receive, send)
        except ClientDisconnect:
            pass
        else:
            await self._app(scope, _replaying(body, receive), send)
        finally:
            self._held -= upload.size

    def _check_headers(self, scope: Scope) -> None:
        caller_of(scope)
        media_type = (header(scope, b"content-type") or "").partition(";")[0].strip().lower()
        if media_type != "application/json":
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

    async def _read(self, receive: Receive, upload: _Upload) -> bytes:
        parts = []
        try:
            async with asyncio.timeout(READ_SECONDS):
                while True:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise ClientDisconnect
                    parts.append(message["body"])
                    self._hold(upload, len(message["body"]))
                    if not message.get("more_body"):
                        return b"".join(parts)
        except TimeoutError:
            raise UnavailableError(f"The body took over {READ_SECONDS} s to arrive.") from None

    def _hold(self, upload: _Upload, size: int) -> None:
        upload.size += size
        self._held += size
        self._check_size(upload.size)
        if self._held > max(self._settings.max_pending_bytes, upload.size):
            raise UnavailableError("Too much is being uploaded. Try again shortly.")


def _has_body(scope: Scope) -> bool:
    length = header(scope, b"content-length")
    return header(scope, b"transfer-encoding") is not None if length is None else int(length) > 0


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
