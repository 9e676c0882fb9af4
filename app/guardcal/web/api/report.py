"""The report on a period, from totals that outlive the scores."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query

from guardcal.domain.access import EVERY_SOURCE, Selection
from guardcal.domain.names import SourceGlob
from guardcal.runtime.queries.report import StreamReport, report_page
from guardcal.web import paging
from guardcal.web.api.common.time_ranges import During
from guardcal.web.dependencies import Reader, TheService
from guardcal.web.fields import ConfidenceQuery, DetectorFilter
from guardcal.web.turns import slow_read

router = APIRouter(tags=["Rates"])


@dataclass(frozen=True)
class ReportPage:
    streams: list[StreamReport]
    next_cursor: str | None


@router.get("/v1/report")
@slow_read
def get_report(
    caller: Reader,
    service: TheService,
    during: During,
    source: Annotated[
        SourceGlob, Query(description="Only these sources; `*` matches anything.")
    ] = EVERY_SOURCE,
    detector: DetectorFilter = None,
    confidence: ConfidenceQuery = 0.95,
    limit: paging.Limit = paging.DEFAULT_LIMIT,
    cursor: paging.Cursor = None,
) -> ReportPage:
    """What each stream promised and measured, and who changed what. In name order.

    With no dates it covers all that is kept, up to this moment. A long report may have fewer than
    `limit` streams on a page.
    """
    selection, after = Selection(caller.sources, detector=detector), paging.stream_name(cursor)
    streams, last = report_page(
        service, selection, source, during, confidence, limit=limit, after=after
    )
    return ReportPage(streams, paging.encode((last.source, last.detector)) if last else None)
