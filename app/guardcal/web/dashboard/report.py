"""The report on a period, as a page."""

from typing import Annotated

from fastapi import Query, Request, Response
from pydantic_core import to_jsonable_python

from guardcal.domain.access import EVERY_SOURCE, Selection
from guardcal.domain.analysis.totals import ALL_TIME, TimeRange
from guardcal.domain.names import SourceGlob
from guardcal.domain.times import month_range
from guardcal.runtime import clock
from guardcal.runtime.queries.report import report_page
from guardcal.text.period_report import title
from guardcal.text.report_page.page import as_fragment
from guardcal.web import paging
from guardcal.web.dashboard.forms import OrBlank
from guardcal.web.dashboard.rendering import render
from guardcal.web.dashboard.routing import page_router
from guardcal.web.dependencies import Reader, TheService
from guardcal.web.fields import DetectorFilter
from guardcal.web.turns import slow_read

router = page_router()

_STREAMS_PER_PAGE = 20


@router.get("/report")
@slow_read
def period_report(
    request: Request,
    caller: Reader,
    service: TheService,
    source: Annotated[SourceGlob | None, OrBlank] = None,
    detector: DetectorFilter = None,
    month: Annotated[str, Query(max_length=20)] = "",
    cursor: paging.Cursor = None,
) -> Response:
    during = TimeRange(*month_range(month, "month")) if month else ALL_TIME
    streams, last = report_page(
        service,
        Selection(caller.sources, detector=detector),
        source or EVERY_SOURCE,
        during,
        0.95,
        limit=_STREAMS_PER_PAGE,
        after=paging.stream_name(cursor),
    )
    heading = title(during.since, during.until)
    return render(
        request,
        "report.html",
        body=as_fragment(heading, to_jsonable_python(streams), clock.now()),
        filters={"source": source, "detector": detector, "month": month},
        cursor=last and paging.encode((last.source, last.detector)),
    )
