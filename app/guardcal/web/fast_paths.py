"""Answering the two hot routes ahead of FastAPI's router, which costs more than they do.

Only a plain request about a stream that is in memory, and so has a valid name, from a caller who
may make it. Anything else goes on to the real route.
"""

from contextlib import suppress
from functools import lru_cache
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from guardcal.domain import access
from guardcal.domain.errors import GuardcalError
from guardcal.domain.names import StreamName
from guardcal.runtime.queries.thresholds import memory_suffices
from guardcal.runtime.service import Service
from guardcal.web.api.common.etags import conditional
from guardcal.web.api.scores import post_scores
from guardcal.web.auth import caller_of, header
from guardcal.web.dependencies import STREAM
from guardcal.web.problems import refusal
from guardcal.web.request_metrics import ROUTE

_PREFIX = STREAM.removesuffix("{source}")
_LONGEST = 1_000


class FastThresholdReads:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        name = _permitted_stream(scope, "GET", "/threshold", "read")
        entry = name and memory_suffices(self._service) and self._service.thresholds.get(name)
        if not entry:
            return await self._app(scope, receive, send)
        scope[ROUTE] = f"{STREAM}/threshold"
        return await conditional(scope, entry.body, entry.etag)(scope, receive, send)


class FastScorePosts:
    """Answers POST .../scores. It is FastAPI's middleware, so a fault still gets problem+json."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service: Service = scope["app"].state.service
        name = _permitted_stream(scope, "POST", "/scores", "write")
        if not (name and service.thresholds.get(name)):
            return await self._app(scope, receive, send)
        scope[ROUTE] = f"{STREAM}/scores"
        request, key = Request(scope, receive), header(scope, b"idempotency-key")
        try:
            reply = await post_scores(request, name, caller_of(scope), service, False, key)
        except GuardcalError as error:
            reply = refusal(error)
        return await reply(scope, receive, send)


def _permitted_stream(
    scope: Scope, method: str, route: str, needs: access.Scope
) -> StreamName | None:
    if scope.get("method") != method or len(scope["path"]) + len(scope["query_string"]) > _LONGEST:
        return None
    if name := _stream_named(scope["path"], scope["query_string"], route):
        with suppress(GuardcalError):
            caller_of(scope).require(needs, name.source)
            return name
    return None


@lru_cache(maxsize=4096)
def _stream_named(path: str, query: bytes, route: str) -> StreamName | None:
    if not (path.startswith(_PREFIX) and path.endswith(route)):
        return None
    source = path[len(_PREFIX) : -len(route)]
    match parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        case []:
            return StreamName(source)
        case [("detector", detector)]:
            return StreamName(source, detector)
    return None
