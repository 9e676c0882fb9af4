"""Answering the plain threshold read ahead of FastAPI's router, which costs more than it does.

Anything unusual, every refusal included, goes on to the real route.
"""

from contextlib import suppress
from functools import lru_cache
from urllib.parse import parse_qsl

from starlette.types import ASGIApp, Receive, Scope, Send

from guardcal.api.dependencies import STREAM
from guardcal.api.freshness import conditional, memory_suffices
from guardcal.api.gate import caller_of
from guardcal.api.meters import ROUTE
from guardcal.domain.errors import GuardcalError
from guardcal.domain.names import StreamName
from guardcal.runtime.service import Service
from guardcal.runtime.thresholds import Entry

_TEMPLATE = f"{STREAM}/threshold"
_PREFIX, _SUFFIX = _TEMPLATE.split("{source}")
_LONGEST = 1_000


class ThresholdShortcut:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["method"] == "GET" and (entry := self._find(scope)):
            scope[ROUTE] = _TEMPLATE
            await conditional(scope, entry.body, entry.etag)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _find(self, scope: Scope) -> Entry | None:
        path, query = scope["path"], scope["query_string"]
        if len(path) + len(query) > _LONGEST or not memory_suffices(self._service):
            return None
        if name := _stream_named(path, query):
            with suppress(GuardcalError):
                caller_of(scope).require("read", name.source)
                return self._service.thresholds.get(name)
        return None


@lru_cache(maxsize=4096)
def _stream_named(path: str, query: bytes) -> StreamName | None:
    if not (path.startswith(_PREFIX) and path.endswith(_SUFFIX)):
        return None
    source = path[len(_PREFIX) : -len(_SUFFIX)]
    match parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        case []:
            return StreamName(source)
        case [("detector", detector)]:
            return StreamName(source, detector)
    return None
