"""Listing and deleting streams."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query

from guardcal.domain.alerts import AlertKind
from guardcal.domain.calibration.record import Caveat, Reason, Status
from guardcal.domain.calibration.traffic.distortions import Distortion
from guardcal.domain.calibration.traffic.summary import DriftStatus
from guardcal.domain.policy import Mode
from guardcal.runtime.commands.sources import delete_stream
from guardcal.runtime.queries.sources import list_streams
from guardcal.stats.rates import Rate, rate_of
from guardcal.storage.streams import Overview
from guardcal.web import paging
from guardcal.web.dependencies import STREAM, AdminStream, AnyCaller, Selected, TheService

router = APIRouter(tags=["Streams"])


@dataclass(frozen=True)
class StreamSummary:
    """`measured_fpr` cannot be trusted while `distorted_by` names a fault among its scores."""

    source: str
    detector: str
    status: Status
    reason: Reason | None
    threshold: float | None
    n: int
    measured_fpr: Rate
    drift: DriftStatus
    warnings: tuple[Caveat, ...]
    alerts: tuple[AlertKind, ...]
    created_at: datetime
    last_score_at: datetime | None
    mode: Mode
    budget: float | None
    distorted_by: tuple[Distortion, ...]
    levels: dict[str, Status]


@dataclass(frozen=True)
class SourcePage:
    sources: list[StreamSummary]
    next_cursor: str | None


@router.get("/v1/sources")
def list_sources(
    selection: Selected,
    service: TheService,
    limit: paging.Limit = paging.DEFAULT_LIMIT,
    cursor: paging.Cursor = None,
    panels: Annotated[bool, Query(description="Also list panels, as `panel:NAME`.")] = False,
) -> SourcePage:
    """An item for each source and detector, in name order."""
    selection = replace(selection, panels=None if panels else False)
    found = list_streams(service, selection, limit + 1, paging.stream_name(cursor))
    return SourcePage(
        *paging.page(list(map(_summary, found)), limit, lambda s: (s.source, s.detector))
    )


def _summary(stream: Overview) -> StreamSummary:
    record, summary = stream.record, stream.summary
    return StreamSummary(
        **vars(stream.name),
        status=record.status if record else "warming_up",
        reason=record.reason if record else None,
        threshold=record.threshold if record else None,
        n=record.n if record else 0,
        measured_fpr=summary.measured_fpr if summary else rate_of(0, 0),
        drift=summary.status if summary else "warming_up",
        warnings=record.warnings if record else (),
        alerts=record.alerts if record else (),
        created_at=stream.created_at,
        last_score_at=stream.last_score_at,
        mode=record.mode if record else "enforce",
        budget=record.budget if record else None,
        distorted_by=summary.distorted_by if summary else (),
        levels={name: level.status for name, level in record.levels.items()} if record else {},
    )


@router.delete(STREAM, status_code=204)
def delete_source(stream: AdminStream, caller: AnyCaller, service: TheService) -> None:
    """Delete one stream, with its scores and history. Its open alerts resolve."""
    delete_stream(service, stream, caller)
