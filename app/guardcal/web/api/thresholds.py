"""Reading thresholds: the one being served, a what-if, an earlier one, or all of them."""

import json
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from guardcal.domain.access import Selection
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import ShortName
from guardcal.domain.panels import detector_of
from guardcal.runtime.queries.thresholds import (
    entries_for,
    entry_for,
    history,
    panel_entry_for,
    served_at,
    under_policy,
)
from guardcal.runtime.service import Service
from guardcal.storage.codecs import RECORD
from guardcal.web import paging
from guardcal.web.api.common.etags import conditional
from guardcal.web.api.common.time_ranges import During
from guardcal.web.dependencies import (
    PANEL_STREAM,
    STREAM,
    AnyCaller,
    Reader,
    ReadPanel,
    ReadStream,
    Selected,
    TheService,
)
from guardcal.web.fields import Budget, Confidence, Instant, SourceFilter
from guardcal.web.turns import slow_turn

router = APIRouter(tags=["Thresholds"])
panel_router = APIRouter(tags=["Panels"])

NOT_MODIFIED: dict[int | str, dict[str, Any]] = {
    304: {"description": "The `If-None-Match` header holds the current `ETag`."}
}


@dataclass(frozen=True)
class ThresholdPage:
    thresholds: list[Threshold]
    next_cursor: str | None


@router.get(f"{STREAM}/threshold", response_model=Threshold, responses=NOT_MODIFIED)
async def get_threshold(
    request: Request,
    stream: ReadStream,
    caller: AnyCaller,
    service: TheService,
    budget: Annotated[
        Budget | None, Query(description="A what-if; nothing is stored. 5% is 0.05.")
    ] = None,
    confidence: Annotated[Confidence | None, Query(description="A what-if. 95% is 0.95.")] = None,
    at: Annotated[Instant | None, Query(description="What was served at this time.")] = None,
) -> Response:
    """Flag scores strictly beyond `threshold`. While it is null, use your own fallback."""
    changes = {k: v for k, v in {"budget": budget, "confidence": confidence}.items() if v}
    if at and changes:
        raise InvalidInputError("at: cannot be combined with budget or confidence.")
    if at:
        record = await service.lanes.quick.run(caller, served_at, service, stream, at)
    elif changes:
        async with slow_turn(request, service.lanes.slow_reads):
            record = await run_in_threadpool(under_policy, service, stream, changes)
    else:
        entry = await entry_for(service, stream, caller)
        return conditional(request.scope, entry.body, entry.etag)
    return conditional(request.scope, RECORD.dump_json(record))


@router.get("/v1/thresholds", response_model=ThresholdPage, responses=NOT_MODIFIED)
async def list_thresholds(
    request: Request,
    selection: Selected,
    service: TheService,
    limit: paging.Limit = paging.DEFAULT_LIMIT,
    cursor: paging.Cursor = None,
) -> Response:
    """The threshold of every stream that the key may read, in name order, without panels."""
    return await _page(request, service, replace(selection, panels=False), limit, cursor)


@panel_router.get(f"{PANEL_STREAM}/threshold", response_model=Threshold, responses=NOT_MODIFIED)
async def get_panel_threshold(
    request: Request, stream: ReadPanel, caller: AnyCaller, service: TheService
) -> Response:
    """Flag a request if any member's score is strictly beyond its entry in `thresholds`.

    While that is null, use your own fallbacks. The other routes of a stream take a panel as the
    detector `panel:NAME`.
    """
    entry = await panel_entry_for(service, stream, caller)
    return conditional(request.scope, entry.body, entry.etag)


@panel_router.get("/v1/panel-thresholds", response_model=ThresholdPage, responses=NOT_MODIFIED)
async def list_panel_thresholds(
    request: Request,
    caller: Reader,
    service: TheService,
    source: SourceFilter = None,
    panel: Annotated[ShortName | None, Query(description="Only this panel.")] = None,
    limit: paging.Limit = paging.DEFAULT_LIMIT,
    cursor: paging.Cursor = None,
) -> Response:
    """The thresholds of every source's panels that the key may read, in name order."""
    selection = Selection(caller.sources, source, panel and detector_of(panel), panels=True)
    return await _page(request, service, selection, limit, cursor)


async def _page(
    request: Request, service: Service, selection: Selection, limit: int, cursor: str | None
) -> Response:
    after = paging.stream_name(cursor)
    entries = [e for e in await entries_for(service, selection) if not after or e[0] > after]
    entries, next_cursor = paging.page(entries, limit, lambda e: (e[0].source, e[0].detector))
    records = b",".join(entry.body for _, entry in entries)
    body = b'{"thresholds":[%b],"next_cursor":%b}' % (records, json.dumps(next_cursor).encode())
    return conditional(request.scope, body)


@router.get(f"{STREAM}/history")
def get_history(
    stream: ReadStream,
    service: TheService,
    during: During,
    limit: paging.Limit = paging.DEFAULT_LIMIT,
    cursor: paging.Cursor = None,
) -> ThresholdPage:
    """Each version as it was first served, newest first."""
    found = history(service, stream, limit + 1, paging.position(cursor), during)
    return ThresholdPage(*paging.page(found, limit, lambda record: record.version))
