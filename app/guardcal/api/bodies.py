"""Reading request bodies within limits, before anything parses them."""

import asyncio
import re

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from guardcal.api.gate import caller_of, header
from guardcal.api.problems import refusal
from guardcal.domain.errors import (
    GuardcalError,
    TooLargeError,
    UnavailableError,
    UnsupportedMediaError,
)
from guardcal.runtime.settings import Settings

READ_SECONDS = 60
_FIELDS_PER_SCORE = 8
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class BodyLimits:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._max_values = settings.max_scores_per_request * (_FIELDS_PER_SCORE + settings.max_tags)
        self._held = 0
        """Bytes of the bodies of all requests under way."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not _has_body(scope):
            return await self._app(scope, receive, send)
        body = bytearray()
        try:
            self._check_headers(scope)
            await self._read(receive, body)
            self._check_shape(body)
        except GuardcalError as error:
            await refusal(error)(scope, receive, send)
        except ClientDisconnect:
            pass
        else:
            await self._app(scope, _replaying(bytes(body), receive), send)
        finally:
            self._held -= len(body)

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

    async def _read(self, receive: Receive, body: bytearray) -> None:
        try:
            async with asyncio.timeout(READ_SECONDS):
                while True:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        raise ClientDisconnect
                    body += message["body"]
                    self._held += len(message["body"])
                    self._check_size(len(body))
                    if self._held > max(self._settings.max_pending_bytes, len(body)):
                        raise UnavailableError("Too much is being uploaded. Try again shortly.")
                    if not message.get("more_body"):
                        return
        except TimeoutError:
            raise UnavailableError(f"The body took over {READ_SECONDS} s to arrive.") from None

    def _check_shape(self, body: bytearray) -> None:
        """Parsing millions of tiny values would take dozens of times the body's size in memory."""
        if len(body) <= self._max_values or _values_in(body) <= self._max_values:
            return
        if _values_in(_STRING.sub(b"", body, count=3 * self._max_values)) > self._max_values:
            raise TooLargeError(
                "The body holds more values than a request of "
                f"{self._settings.max_scores_per_request:,} scores could. Send several requests."
            )


def _values_in(text: bytes | bytearray) -> int:
    return text.count(b",") + text.count(b"[") + text.count(b"{")


def _has_body(scope: Scope) -> bool:
    length = header(scope, b"content-length")
    return header(scope, b"transfer-encoding") is not None if length is None else int(length) > 0


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
