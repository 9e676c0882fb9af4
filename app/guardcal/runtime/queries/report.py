"""The report: for each stream, what was promised, what was measured, and who changed what."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from guardcal.domain.access import HIDDEN, Selection
from guardcal.domain.alerts import Alert
from guardcal.domain.analysis import period_report
from guardcal.domain.analysis.period_report import DayFigures, PeriodFigures, StreamPast
from guardcal.domain.analysis.statuses import StatusPeriod
from guardcal.domain.analysis.totals import HOUR, Hours, TimeRange, minus, start_of_hour
from guardcal.domain.errors import NotFoundError
from guardcal.domain.names import StreamName
from guardcal.runtime import clock
from guardcal.runtime.service import Service
from guardcal.storage import alerts, events, streams, totals
from guardcal.storage.db.database import Connection
from guardcal.storage.events import Event
from guardcal.storage.scores import sums
from guardcal.storage.scores.rows import Criteria
from guardcal.workflows.add_up import add_up

MAX_DAYS_PER_PAGE = 20_000
"""Over all of a page's streams: about 10 MB of JSON."""


@dataclass(frozen=True)
class StreamReport(PeriodFigures):
    """Every list is oldest first. An event with no `source` changed what the stream inherits."""

    source: str
    detector: str
    periods: list[StatusPeriod]
    days: list[DayFigures]
    alerts: list[Alert]
    events: list[Event]


def report_page(
    service: Service,
    selection: Selection,
    pattern: str,
    during: TimeRange,
    confidence: float,
    *,
    limit: int,
    after: StreamName | None,
) -> tuple[list[StreamReport], StreamName | None]:
    """In name order, with the name to go on after if there are more."""
    with service.database.read() as connection:
        found = totals.streams_matching(connection, selection, pattern, after, limit + 1)
    reports, days = list[StreamReport](), 0
    for place, (stream_id, name, created_at) in enumerate(found):
        if place == limit or days >= MAX_DAYS_PER_PAGE:
            return reports, found[place - 1][1]
        with suppress(NotFoundError):  # It was deleted just now.
            reports.append(_report(service, stream_id, name, created_at, during, confidence))
            days += len(reports[-1].days)
    return reports, None


def bring_up_to_date(service: Service, stream_id: int) -> None:
    """Add to the stream's totals all that has been committed, so that a read of them is exact."""
    for _ in add_up(service.database, stream_id, clock.now()):
        pass


def _report(
    service: Service,
    stream_id: int,
    name: StreamName,
    created_at: datetime,
    during: TimeRange,
    confidence: float,
) -> StreamReport:
    with service.database.read() as connection:
        calibrated = totals.progress(connection, stream_id).last_version > 0
    if not calibrated:
        service.calibrator.catch_up(stream_id)
    bring_up_to_date(service, stream_id)
    now, settings = clock.now(), service.settings
    oldest = start_of_hour(now - settings.retention.totals)
    since, until = max(during.since or oldest, oldest), min(during.until or now, now)
    with service.database.read() as connection:
        hours = {}
        if during.until is None or since < during.until:
            hours = totals.hours_within(connection, stream_id, replace(during, since=since))
        changes = totals.changes(connection, stream_id)
        end = period_report.end_of_imports(created_at, hours, changes)
        imported = _imported(connection, stream_id, hours, since, min(end, until))
        raised = alerts.of_stream(connection, stream_id, name, settings.audience.base_url)
        is_panel = bool(streams.members_of(connection, stream_id))
        changed = events.affecting(connection, name, max(since, created_at), until)
    raised = [
        alert
        for alert in sorted(raised, key=lambda alert: alert.id)
        if period_report.lasted_into(alert, since, until)
    ]
    past = StreamPast(since, until, hours, changes, raised if since < until else [], imported)
    days = period_report.days(past, confidence)
    return StreamReport(
        **vars(period_report.figures(past, confidence)),
        **vars(name),
        periods=past.periods(),
        days=[replace(day, median=None, p99=None) for day in days] if is_panel else days,
        alerts=list(past.alerts),
        events=[replace(e, detail=_shareable(e)) for e in changed if _reached(e, stream_id)],
    )


def _imported(
    connection: Connection, stream_id: int, hours: Hours, since: datetime, end: datetime
) -> Hours:
    """The part of `hours` from before `end`. None of it, if all that was merely in transit."""
    cut = end - period_report.IN_TRANSIT
    if not hours or since >= cut:
        return {}
    hour = start_of_hour(cut)
    if min(hours) >= hour:
        # Only the stored scores can tell: once pruned, the whole hour would count as before.
        first, older = hours.get(hour), Criteria(since=hour, until=cut)
        if not first or not sums.by_hour(
            connection, stream_id, first.first_seq, first.last_seq, older
        ):
            return {}
    last = start_of_hour(end)
    imported = {hour: whole for hour, whole in hours.items() if hour <= last}
    if last in hours:
        whole = imported.pop(last)
        before = TimeRange(max(since, last - HOUR), end)
        if part := totals.hours_within(connection, stream_id, before).get(last):
            # An import that is still running may have added to the hour since it was read.
            imported[last] = part if minus(whole, part) else whole
    return imported


def _reached(event: Event, stream_id: int) -> bool:
    """False for new rules that left this stream's policy as it was."""
    return event.kind != "rules" or stream_id in event.detail.get("stream_ids", [stream_id])


def _shareable(event: Event) -> dict[str, Any]:
    """The detail with no other tenant's name, for any key: operators hand reports to customers."""
    if event.kind != "policy":
        return event.detail if event.source else {}
    return {
        part: fields and {f: HIDDEN if f == "borrow_from" and v else v for f, v in fields.items()}
        for part, fields in event.detail.items()
        if part in ("changes", "overrides")
    }
