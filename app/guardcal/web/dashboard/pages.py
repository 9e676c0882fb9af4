"""The pages that show streams."""

from typing import Annotated

from fastapi import Query, Request, Response

from guardcal.domain.access import Selection
from guardcal.domain.alerts import page_path
from guardcal.domain.analysis.totals import TimeRange
from guardcal.domain.calibration.record_views import as_level
from guardcal.domain.names import DetectorName, ShortName, SourceGlob, StreamName
from guardcal.domain.policy import MAIN, require_level
from guardcal.runtime.queries.groups import recent_groups
from guardcal.runtime.queries.overview import standings
from guardcal.runtime.queries.policies import explained_policy
from guardcal.runtime.queries.sources import list_streams
from guardcal.runtime.queries.stream_detail import stream_detail, tag_rates
from guardcal.runtime.queries.streams import calibrated_stream
from guardcal.runtime.queries.thresholds import history
from guardcal.runtime.queries.timeline import DAYS
from guardcal.web.dashboard.advice import advise, how_to_send
from guardcal.web.dashboard.distribution import distribution
from guardcal.web.dashboard.forms import OrBlank, TypedTime
from guardcal.web.dashboard.overview import Show, listing_of
from guardcal.web.dashboard.rendering import redirect, render
from guardcal.web.dashboard.routing import error_page, page_router
from guardcal.web.dashboard.timeline import plots_of
from guardcal.web.dependencies import Reader, ReadStream, TheService
from guardcal.web.fields import MAX_ID
from guardcal.web.turns import slow_read

router = page_router()

_VERSIONS_PER_PAGE = 25
_MOST_DETECTORS = 100

Count = Annotated[int | None, Query(ge=1)]


@router.get("/")
@slow_read
def overview_page(
    request: Request,
    caller: Reader,
    service: TheService,
    q: Annotated[str, Query(max_length=400)] = "",
    source: SourceGlob | None = None,
    show: Show = "all",
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    found = standings(service, Selection(caller.sources, source))
    if not found and source is None:
        example = how_to_send(StreamName("support-chat"), service.settings)
        return render(request, "empty.html", sending=example)
    listing = listing_of(found, q, show, page)
    first, sending = listing.first_try, None
    if first:
        members = list(first.record.flags or ()) if first.record else []
        sending = how_to_send(first.name, service.settings, members)
    return render(
        request, "overview.html", listing=listing, q=q, source=source, show=show, sending=sending
    )


@router.get("/streams")
@router.get("/streams/")
async def streams_page(request: Request) -> Response:
    return redirect(request, "/")


@router.get("/streams/{source}/tags")
@slow_read
def tags_page(request: Request, stream: ReadStream, service: TheService, tag: str = "") -> Response:
    record, tags = tag_rates(service, stream)
    return render(request, "tags.html", record=record, tags=tags, tag=tag)


@router.get("/streams/{source}/versions")
@slow_read
def versions_page(
    request: Request,
    stream: ReadStream,
    service: TheService,
    before: Annotated[int | None, Query(ge=1, le=MAX_ID)] = None,
    until: Annotated[TypedTime | None, OrBlank] = None,
    level: Annotated[ShortName | None, OrBlank] = None,
) -> Response:
    served = calibrated_stream(service, stream)
    require_level(served.state.policy, level or MAIN)
    found = history(service, stream, _VERSIONS_PER_PAGE + 1, before, TimeRange(until=until))
    return render(
        request,
        "versions.html",
        record=served.published.record,
        versions=[as_level(each, level or MAIN) for each in found[:_VERSIONS_PER_PAGE]],
        more=len(found) > _VERSIONS_PER_PAGE,
        until=until,
        level=level,
    )


@router.get("/streams/{source:path}")
@slow_read
def stream_page(
    request: Request,
    stream: ReadStream,
    caller: Reader,
    service: TheService,
    last: Count = None,
    days: Count = None,
    member: DetectorName | None = None,
) -> Response:
    found = list_streams(service, Selection(source=stream.source), _MOST_DETECTORS, None)
    siblings = [each.name for each in found]
    if stream not in siblings and 0 < len(siblings) < _MOST_DETECTORS:
        return _to_a_sibling(request, stream, siblings)
    detail = stream_detail(service, stream, caller, days=days, span=last, member=member)
    record, comparison, settings = detail.record, detail.comparison, service.settings
    return render(
        request,
        "stream.html",
        **vars(detail),
        siblings=siblings,
        firing=advise([alert for alert in detail.alerts if alert.state == "firing"], settings),
        histograms=distribution(comparison.earlier, comparison.current, detail.plotted),
        plots=detail.timeline and plots_of(detail.timeline, record.budget),
        day_choices=DAYS,
        groups=recent_groups(service, stream) if detail.has_groups else [],
        policy=explained_policy(service, stream, caller),
        sending=how_to_send(stream, settings, list(record.flags or ())),
    )


def _to_a_sibling(request: Request, asked: StreamName, siblings: list[StreamName]) -> Response:
    """For a source that exists, but not with this detector."""
    if "detector" in request.query_params:
        detail = f"Source {asked.source} has no detector {asked.detector!r}. It has:"
        return error_page(request, 404, detail, siblings=siblings)
    only = len(siblings) == 1
    return redirect(request, page_path(siblings[0]) if only else f"/?source={asked.source}")
