"""Everything about one stream that a person on call needs, from a bounded sample of its scores."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from guardcal.domain.access import Caller, Selection
from guardcal.domain.alerts import Alert
from guardcal.domain.analysis.breakdowns import Breakdown, breakdowns
from guardcal.domain.analysis.intervals import RateSample
from guardcal.domain.calibration.choosing.choice import HOLDS
from guardcal.domain.calibration.decisions import Gap
from guardcal.domain.calibration.intake.rewinding import before_any_censoring
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.record_views import flagged_by_panel
from guardcal.domain.calibration.running_monitors import visible
from guardcal.domain.calibration.traffic.distortions import Distortion, cause_of, distorted
from guardcal.domain.calibration.traffic.summary import Summary
from guardcal.domain.calibration.window import gathered, within
from guardcal.domain.errors import NotFoundError, UnavailableError
from guardcal.domain.names import StreamName
from guardcal.domain.policy import mirror
from guardcal.domain.scores import Scores
from guardcal.runtime import clock
from guardcal.runtime.queries.drift import DriftReport, report_on
from guardcal.runtime.queries.logs import as_read_by
from guardcal.runtime.queries.overview import acceptances
from guardcal.runtime.queries.report import bring_up_to_date
from guardcal.runtime.queries.streams import calibrated_stream
from guardcal.runtime.queries.timeline import (
    SAMPLE_SIZE,
    AlreadyRead,
    Timeline,
    read_timeline,
    spans_of,
)
from guardcal.runtime.service import Service
from guardcal.stats.arrays import Floats
from guardcal.storage import alerts, events, streams
from guardcal.storage.db.database import Connection
from guardcal.storage.events import Event
from guardcal.storage.published import CalibratedStream
from guardcal.storage.scores.timeline import tags_between

LOG_LENGTH = 10


@dataclass(frozen=True)
class TagRates:
    breakdowns: list[Breakdown]
    scores: int
    left_out: int
    """Scores from a faulty feed, which would give false rates."""
    left_out_for: list[Distortion]


@dataclass(frozen=True)
class Distributions:
    """The current scores against the baseline or, after an acceptance, the one that it replaced."""

    earlier: Floats
    current: Floats
    replaced: bool


@dataclass(frozen=True)
class StreamDetail:
    record: Threshold
    summary: Summary
    last_score_at: datetime | None
    member: str | None
    """In a panel, whom `plotted`, `drift`, `comparison` and `timeline` are about."""
    plotted: Threshold
    paused_members: list[str]
    stuck_members: list[str]
    drift: DriftReport
    comparison: Distributions
    spans: list[int]
    timeline: Timeline | None
    tags: TagRates
    has_groups: bool
    alerts: list[Alert]
    """Open ones first, then newest first."""
    events: list[Event]
    accepted: Event | None
    """A recent acceptance."""


def stream_detail(
    service: Service,
    name: StreamName,
    caller: Caller,
    *,
    days: int | None,
    span: int | None,
    member: str | None,
) -> StreamDetail:
    found, settings, now = calibrated_stream(service, name), service.settings, clock.now()
    with suppress(UnavailableError):  # A database that refuses writes can still be read.
        bring_up_to_date(service, found.snapshot.id)
    this, url = Selection(source=name.source, detector=name.detector), settings.audience.base_url
    with service.database.read() as connection:
        listed = streams.overviews(connection, this, limit=1)
        raised = alerts.of_stream(connection, found.snapshot.id, name, url, LOG_LENGTH)
        changes = events.latest(connection, this, limit=LOG_LENGTH)
        accepted = acceptances(connection, this, now).get(name)
        shown = _plotted(found, member, accepted)
        recent, gaps = _recent(connection, shown), _gaps(connection, found)
        baseline, current = shown.baseline(connection), shown.current(connection)
        spans, timeline = list[int](), None
        if len(recent):
            known = AlreadyRead(shown, recent, gaps, raised, changes)
            spans = spans_of(connection, known, now - settings.retention.scores)
            timeline = read_timeline(connection, known, spans, now, days=days, span=span)
        replaced = _replaced_baseline(connection, shown, accepted)
        earlier, flag = replaced or baseline, shown.state.policy.flag
        return StreamDetail(
            # The stored record, unlike the state's, says when recalibration is failing.
            record=found.snapshot.served or found.published.record,
            summary=found.published.summary,
            last_score_at=next((each.last_score_at for each in listed), None),
            member=shown.member,
            plotted=shown.published.record,
            paused_members=_paused_members(found),
            stuck_members=[
                member for member, each in found.state.members.items() if "stuck" in each.conditions
            ],
            drift=report_on(connection, shown, baseline, current),
            comparison=Distributions(
                mirror(earlier.risk, flag), mirror(current.risk, flag), bool(replaced)
            ),
            spans=spans,
            timeline=timeline,
            tags=_tag_rates(connection, found, recent, gaps),
            has_groups=bool(recent.group.any() or found.published.set_aside),
            alerts=raised,
            events=[as_read_by(caller, event) for event in changes],
            accepted=accepted,
        )


def tag_rates(service: Service, name: StreamName) -> tuple[Threshold, TagRates]:
    found = calibrated_stream(service, name)
    with service.database.read() as connection:
        recent, gaps = _recent(connection, found), _gaps(connection, found)
        return found.published.record, _tag_rates(connection, found, recent, gaps)


def _plotted(
    found: CalibratedStream, member: str | None, accepted: Event | None
) -> CalibratedStream:
    """A panel has no scores of its own to plot. Unless asked, the member with news stands in."""
    members, summary = found.state.members, found.published.summary
    if member and member not in members:
        raise NotFoundError(f"{found.snapshot.stream.name} has no member {member!r}.")
    paused = next(iter(_paused_members(found)), None)
    news = paused or summary.drifting_member or (accepted and accepted.detail.get("member"))
    chosen = member or news or next(iter(members), None)
    return found.of_member(chosen) if chosen in members else found


def _paused_members(found: CalibratedStream) -> list[str]:
    """Those that are stuck, or all of them if the feed is censored."""
    return [name for name, each in found.state.members.items() if each.conditions & HOLDS.keys()]


def _recent(connection: Connection, found: CalibratedStream) -> Scores:
    return found.reader(connection).last_live(0, found.published.bounds.through, SAMPLE_SIZE)


def _gaps(connection: Connection, found: CalibratedStream) -> list[Gap]:
    """A censored gap reaches back to before the flags dried up, since its start is an estimate."""
    reader, budget = found.reader(connection), found.state.policy.budget
    return [
        replace(gap, after=before_any_censoring(gap.after, budget, reader))
        if cause_of(gap) == "censored_feed"
        else gap
        for each in (found.state, *found.state.members.values())
        for gap in distorted(each.journal)
        if each is found.state or cause_of(gap) == "constant_scores"
    ]


def _replaced_baseline(
    connection: Connection, found: CalibratedStream, accepted: Event | None
) -> Scores | None:
    if not accepted or "baseline" not in accepted.detail or found.state.decisions.shifts:
        return None
    if accepted.detail.get("member") != found.member:
        return None
    first, last = accepted.detail["baseline"]
    return visible(found.reader(connection).first_live(first - 1, last, SAMPLE_SIZE), found.state)


def _tag_rates(
    connection: Connection, found: CalibratedStream, recent: Scores, gaps: Sequence[Gap]
) -> TagRates:
    published, policy = found.published, found.state.policy
    recent, last = recent[-policy.window_size :], published.bounds.through
    start = max(last - SAMPLE_SIZE, published.span[0] - 1)
    # The window may hold backfill, which is not among the recent scores.
    newest = found.reader(connection).between(start, last)
    sound = newest.without(within(newest, tuple(gaps)))
    window = gathered(sound, published.bounds, max_attacks=1).window
    spoilt, threshold = within(recent, tuple(gaps)), published.record.threshold
    if (flags := flagged_by_panel(published.record, window)) is not None:
        window, threshold = replace(window, risk=flags.astype(float)), 0.0
    sample = RateSample(
        policy.flag, window.without_groups(published.set_aside), recent.without(spoilt), recent[:0]
    )
    tags = tags_between(connection, found.snapshot.id, int(recent.seq.min(initial=start + 1)), last)
    return TagRates(
        breakdowns(sample, tags, threshold, policy.budget),
        scores=max(len(sample.recent), len(sample.window)),
        left_out=int(spoilt.sum()),
        left_out_for=sorted({cause_of(gap) for gap in gaps if within(recent, (gap,)).any()}),
    )
