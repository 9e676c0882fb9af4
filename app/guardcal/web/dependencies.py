"""What routes ask for: the service, the caller, and a stream that the caller may use.

All are async: FastAPI would send a sync dependency to a thread, at half the throughput.
"""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Path, Query, Request, Security
from fastapi.security import HTTPBearer

from guardcal.domain.access import Caller, Scope, Selection
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import (
    DEFAULT_DETECTOR,
    PATTERN_MEANINGS,
    SOURCE_PATTERN,
    DetectorName,
    ShortName,
    SourceName,
    StreamName,
)
from guardcal.domain.panels import detector_of
from guardcal.runtime.service import Service
from guardcal.web.auth import caller_of
from guardcal.web.fields import DetectorFilter, SourceFilter

STREAM = "/v1/sources/{source}"
PANEL_STREAM = f"{STREAM}/panels/{{name}}"
ON_EVERY_SOURCE = "on-every-source"

# Authentication reads the key. This only declares it in the schema.
_bearer = HTTPBearer(
    auto_error=False, description="GUARDCAL_ADMIN_KEY, or an issued key. If that is not set, none."
)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _caller(request: Request, _: Annotated[object, Security(_bearer)]) -> Caller:
    return caller_of(request.scope)


TheService = Annotated[Service, Depends(_service)]
AnyCaller = Annotated[Caller, Depends(_caller)]


def _holder(scope: Scope) -> Callable[..., Awaitable[Caller]]:
    async def holder(caller: AnyCaller) -> Caller:
        caller.require(scope)
        return caller

    return holder


async def _operator(caller: AnyCaller) -> Caller:
    caller.require_operator()
    return caller


# `scopes` checks nothing. It tells the schema what the dependency checks.
Reader = Annotated[Caller, Security(_holder("read"), scopes=["read"])]
Writer = Annotated[Caller, Security(_holder("write"), scopes=["write"])]
Admin = Annotated[Caller, Security(_holder("admin"), scopes=["admin"])]
Operator = Annotated[Caller, Security(_operator, scopes=["admin", ON_EVERY_SOURCE])]

_Source = Annotated[
    SourceName,
    Path(
        description="A product, customer or other origin of traffic. "
        f"It {PATTERN_MEANINGS[SOURCE_PATTERN]}."
    ),
]


def _stream(scope: Scope) -> Callable[..., Awaitable[StreamName]]:
    async def stream(
        caller: AnyCaller,
        source: _Source,
        detector: Annotated[
            DetectorName, Query(description="What scored the traffic, with its version.")
        ] = DEFAULT_DETECTOR,
    ) -> StreamName:
        caller.require(scope, source)
        return StreamName(source, detector)

    return stream


ReadStream = Annotated[StreamName, Security(_stream("read"), scopes=["read"])]
WriteStream = Annotated[StreamName, Security(_stream("write"), scopes=["write"])]
AdminStream = Annotated[StreamName, Security(_stream("admin"), scopes=["admin"])]


PanelName = Annotated[ShortName, Path(description="The panel's name.")]


def _panel(scope: Scope) -> Callable[..., Awaitable[StreamName]]:
    async def stream(
        caller: AnyCaller,
        source: _Source,
        name: PanelName,
    ) -> StreamName:
        caller.require(scope, source)
        return StreamName(source, detector_of(name))

    return stream


ReadPanel = Annotated[StreamName, Security(_panel("read"), scopes=["read"])]
WritePanel = Annotated[StreamName, Security(_panel("write"), scopes=["write"])]


async def _selection(
    caller: Reader, source: SourceFilter = None, detector: DetectorFilter = None
) -> Selection:
    return Selection(caller.sources, source, detector)


Selected = Annotated[Selection, Depends(_selection)]


async def refuse_unknown_parameters(request: Request) -> None:
    """Ignoring a misspelt `?detecter=` would send its scores to the default detector's stream."""
    if not request.scope["query_string"]:
        return
    path = request.app.openapi()["paths"].get(request.scope["route"].path_format, {})
    if (operation := path.get(request.method.lower())) is None:
        return
    known = [p["name"] for p in operation.get("parameters", ()) if p["in"] == "query"]
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise InvalidInputError(
                f"{name[:60]}: is not a query parameter here. It takes: {takes}."
            )
        if len(request.query_params.getlist(name)) > 1:
            raise InvalidInputError(f"{name}: must be given only once.")
