"""A stream's past, by time from its hourly totals, or score by score.

By time shows a rhythm and outlives the scores. In order shows an import or a burst, which on a
time axis would collapse into one point.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from guardcal.domain.alerts import Alert
from guardcal.domain.analysis import stretches
from guardcal.domain.analysis.plotted_scores import PlottedScores
from guardcal.domain.analysis.stretches import Calendar, Range, Run
from guardcal.domain.analysis.totals import HOUR, Hours, TimeRange, start_of_hour
from guardcal.domain.calibration.decisions import Gap
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.record_views import as_member
from guardcal.domain.calibration.traffic.distortions import Distortion, cause_of
from guardcal.domain.policy import mirror
from guardcal.domain.scores import Scores
from guardcal.domain.times import from_micros
from guardcal.storage import totals
from guardcal.storage.db.database import Connection
from guardcal.storage.events import Event
from guardcal.storage.published import CalibratedStream
from guardcal.storage.scores import timeline as stored
from guardcal.text.labels import label

SAMPLE_SIZE = 20_000
"""The most scores that a plot or a table is made from."""
DAYS = (1, 7, 30, 400)

_SPANS = (2_000, 20_000, 200_000, 2_000_000)
_MAX_THRESHOLDS = 300
_WORTH_A_CALENDAR = timedelta(hours=12)
"""Less than this is too few hourly points to show a shape."""
_CHANGE = "Estimated start of the change"
_RESTARTS = {
    "drift": "Window restarted",
    "censored_feed": "Feed mended and window restarted",
    "accepted": "Accepted as normal from here",
    "settled": "Normal again and window restarted",
}


@dataclass(frozen=True)
class TimelineMark:
    place: float
    at: datetime
    note: str


@dataclass(frozen=True)
class Timeline:
    """Either `days` or `span`, a count of the newest scores, says how far back it goes."""

    days: int | None
    span: int | None
    sampled: bool
    has_quantiles: bool
    """Without them, the stretches give only the measured rate."""
    times: list[tuple[float, datetime]]
    """Some places with their times, from which to label the axis."""
    medians: list[Run]
    tails: list[Run]
    """Longer stretches, for the p99 and the measured rate."""
    thresholds: list[tuple[float, Threshold]]
    happenings: list[TimelineMark]
    withheld: list[tuple[Range, Distortion]]
    volume: list[tuple[Range, datetime, int]]
    """Each hour's scores, if it is by time."""


@dataclass(frozen=True)
class AlreadyRead:
    """What has been read of the stream already."""

    found: CalibratedStream
    """The stream or, for a panel, the member that is plotted."""
    recent: Scores
    """The newest SAMPLE_SIZE live scores, of which there is at least one."""
    gaps: Sequence[Gap]
    alerts: Sequence[Alert]
    events: Sequence[Event]


def spans_of(connection: Connection, known: AlreadyRead, kept_since: datetime) -> list[int]:
    """The counts of scores that are worth offering. The last is all that are kept."""
    found, kept, last = known.found, len(known.recent), int(known.recent.seq[-1])
    if kept == SAMPLE_SIZE and not found.member:
        # Anything older is the baseline, which pruning spares, and then a gap.
        unpruned = stored.first_seq_after(connection, found.snapshot.id, kept_since, last)
        kept = max(last - min(unpruned, found.published.span[0]) + 1, kept)
    return [*(size for size in _SPANS if 1.5 * size <= kept), kept]


def read_timeline(
    connection: Connection,
    known: AlreadyRead,
    spans: Sequence[int],
    now: datetime,
    *,
    days: int | None,
    span: int | None,
) -> Timeline:
    """With neither `days` nor `span`, whichever shows both sides of a change that is alerting.

    The hourly totals hold no member's scores, so a panel's are in order unless `days` is given.
    """
    changed_at = known.found.published.summary.changed_at
    fresh = changed_at and now - changed_at < _WORTH_A_CALENDAR
    if days or not (span or fresh or known.found.member):
        wanted = _covering(DAYS, days or max(7, (now - (changed_at or now)).days + 2))
        during = TimeRange(start_of_hour(now - timedelta(days=wanted)))
        hours = totals.hours_within(connection, known.found.snapshot.id, during)
        if hours and (days or max(hours) - min(hours) >= _WORTH_A_CALENDAR):
            return _by_time(connection, known, hours, wanted, now)
    began = [shift.began.seq for shift in known.found.state.decisions.shifts.values()]
    both_sides = max(2 * (int(known.recent.seq[-1]) - min(began)), SAMPLE_SIZE) if began else None
    return _in_order(connection, known, _covering(spans, span or both_sides or spans[-1]))


def _covering(choices: Sequence[int], wanted: int) -> int:
    return next((choice for choice in choices if choice >= wanted), choices[-1])


def _by_time(
    connection: Connection, known: AlreadyRead, hours: Hours, days: int, now: datetime
) -> Timeline:
    found, flag = known.found, known.found.state.policy.flag
    calendar = Calendar(min(hours), max(now, max(hours) + timedelta(minutes=1)))
    changes = [(at, note) for _, at, note in _changes(found)]
    changes += [(alert.started_at, _alarm(alert)) for alert in known.alerts]
    changes += [(event.at, f"{label(event.kind)} ({event.actor})") for event in known.events]
    withheld = []
    for gap in known.gaps:
        later = {hour: each for hour, each in hours.items() if each.last_seq > gap.after}
        spoilt = [hour for hour, each in later.items() if each.first_seq <= gap.through]
        if spoilt:
            ends = calendar.place(min(spoilt)), calendar.place(max(spoilt) + HOUR)
            withheld.append((ends, cause_of(gap)))
    changed_at = found.published.summary.changed_at
    cuts = [calendar.place(changed_at)] if changed_at else [], [ends for ends, _ in withheld]

    def runs(fewest: int, most: int) -> list[Run]:
        return list(
            stretches.runs_by_time(hours, calendar, flag, *cuts, fewest=fewest, most_points=most)
        )

    return Timeline(
        days=days,
        span=None,
        sampled=False,
        has_quantiles=not found.member,
        times=[(0, calendar.since), (1, calendar.until)],
        medians=runs(stretches.FOR_A_MEDIAN, 170),
        tails=runs(stretches.FOR_A_TAIL, 60),
        thresholds=[
            (calendar.place(record.computed_at), record)
            for _, record in _thresholds(connection, found, calendar.since)
        ],
        happenings=[
            TimelineMark(calendar.place(at), at, note)
            for at, note in changes
            if at >= calendar.since
        ],
        withheld=withheld,
        volume=[
            ((calendar.place(hour), calendar.place(hour + HOUR)), hour, each.counts.scores)
            for hour, each in hours.items()
        ],
    )


def _in_order(connection: Connection, known: AlreadyRead, span: int) -> Timeline:
    found, recent, flag = known.found, known.recent, known.found.state.policy.flag
    stream_id, last = found.snapshot.id, int(recent.seq[-1])
    if span > len(recent):
        plotted = stored.spread_scores(connection, stream_id, last - span + 1, last, SAMPLE_SIZE)
    else:
        part = recent[-span:]
        plotted = PlottedScores(part.seq, mirror(part.risk, flag), part.time, part.flagged)

    def place(seq: int) -> float:
        return plotted.count_through(seq) / len(plotted)

    changes = list(_changes(found))
    for alert in reversed(known.alerts):
        after = stored.first_seq_after(connection, stream_id, alert.started_at, found.state.cursor)
        changes.append((after - 1, alert.started_at, _alarm(alert)))
    withheld = [
        ((place(gap.after), place(gap.through)), cause_of(gap))
        for gap in known.gaps
        if place(gap.after) < place(gap.through)
    ]
    splits = [place(seq) for seq, _, note in changes if note == _CHANGE]
    runs = list(stretches.runs_in_order(plotted, flag, splits, [ends for ends, _ in withheld]))
    since = stored.arrival_of(connection, stream_id, int(plotted.seq[0]))
    served = _thresholds(connection, found, since) if since else []
    places = (0, 0.25, 0.5, 0.75, 1)
    return Timeline(
        days=None,
        span=span,
        sampled=span > len(recent),
        has_quantiles=True,
        times=[(x, from_micros(plotted.time[round(x * (len(plotted) - 1))])) for x in places],
        medians=runs,
        tails=runs,
        thresholds=[(place(seq), record) for seq, record in served],
        happenings=[
            TimelineMark(place(seq), at, note) for seq, at, note in changes if seq >= plotted.seq[0]
        ],
        withheld=withheld,
        volume=[],
    )


def _thresholds(
    connection: Connection, found: CalibratedStream, since: datetime
) -> list[tuple[int, Threshold]]:
    version = found.published.record.version
    past = stored.spread_thresholds(connection, found.snapshot.id, since, version, _MAX_THRESHOLDS)
    return [(seq, as_member(each, found.member)) for seq, each in past] if found.member else past


def _changes(found: CalibratedStream) -> Iterator[tuple[int, datetime, str]]:
    """Drift starts and restarts: the seq of the last score before each, its time and a note."""
    shifts, at = found.state.decisions.shifts.values(), found.published.summary.changed_at
    if shifts and at:
        yield min(shifts, key=lambda shift: abs(shift.began.at - at)).began.seq, at, _CHANGE
    for restart in found.state.decisions.restarts:
        yield restart.start.seq, restart.start.at, _RESTARTS[restart.cause]


def _alarm(alert: Alert) -> str:
    return f"{label(alert.kind)} alert"
