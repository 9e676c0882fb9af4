"""Choosing how far back a stream's timeline goes, and reading what it shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from guardcal.domain.alerts import Alert
from guardcal.domain.analysis.plotted_scores import PlottedScores
from guardcal.domain.policy import Flag, mirror
from guardcal.domain.scores import Scores
from guardcal.stats.arrays import Floats
from guardcal.storage.db.database import Connection
from guardcal.storage.published import Serving
from guardcal.storage.scores.timeline import first_seq_after, spread_scores, spread_thresholds
from guardcal.text.labels import label
from guardcal.web.dashboard.timeline import Happening, Timeline, timeline

SAMPLE_SIZE = 20_000
"""The most scores that a plot or a table is made from."""

_SPANS = (2_000, 20_000, 200_000, 2_000_000)
_MAX_THRESHOLDS = 300
_RESTARTS = {
    "drift": "Window restarted",
    "censored_feed": "Feed mended and window restarted",
    "accepted": "Accepted as normal from here",
    "settled": "Normal again and window restarted",
}


@dataclass(frozen=True)
class Past:
    spans: list[int]
    """The choices, in scores. The last is all that are kept."""
    span: int
    sampled: bool
    timeline: Timeline


def read_past(
    connection: Connection,
    found: Serving,
    recent: Scores,
    alerts: Sequence[Alert],
    kept_since: datetime,
    span: int | None,
) -> Past | None:
    """`recent` is the newest SAMPLE_SIZE live scores."""
    if not len(recent):
        return None
    stream_id, published, last = found.snapshot.id, found.published, int(recent.seq[-1])
    kept = len(recent)
    if kept == SAMPLE_SIZE:
        # Anything older is the baseline, which pruning spares, and then a gap.
        first = min(first_seq_after(connection, stream_id, kept_since, last), published.span[0])
        kept = max(last - first + 1, kept)
    spans = [*(size for size in _SPANS if 1.5 * size <= kept), kept]
    span = _covering(spans, span or _span_of_interest(found, last) or kept)
    if span > len(recent):
        trace = spread_scores(connection, stream_id, last - span + 1, last, SAMPLE_SIZE)
    else:
        part = recent[-span:]
        trace = PlottedScores(
            part.seq, scores_of(part, found.state.policy.flag), part.time, part.flagged
        )
    thresholds = spread_thresholds(
        connection, stream_id, int(trace.seq[0]), published.record.version, _MAX_THRESHOLDS
    )
    happenings = [*_changes(found), *_alarms(connection, found, alerts)]
    plots = timeline(trace, thresholds, happenings, found.state.policy)
    return Past(spans, span, span > len(recent), plots)


def scores_of(scores: Scores, flag: Flag) -> Floats:
    return mirror(scores.risk, flag)


def _covering(spans: Sequence[int], wanted: int) -> int:
    return next((span for span in spans if span >= wanted), spans[-1])


def _span_of_interest(found: Serving, last: int) -> int | None:
    """Enough to see both sides of the change that is alerting."""
    began = [shift.began.seq for shift in found.state.decisions.shifts.values()]
    return max(2 * (last - min(began)), SAMPLE_SIZE) if began else None


def _changes(found: Serving) -> Iterator[Happening]:
    shifts, at = found.state.decisions.shifts.values(), found.published.summary.changed_at
    if shifts and at:
        first = min(shifts, key=lambda shift: abs(shift.began.at - at))
        yield Happening(first.began.seq, at, "Estimated start of the change", splits=True)
    for restart in found.state.decisions.restarts:
        yield Happening(restart.start.seq, restart.start.at, _RESTARTS[restart.cause])


def _alarms(connection: Connection, found: Serving, alerts: Sequence[Alert]) -> Iterator[Happening]:
    for alert in reversed(alerts):
        seq = first_seq_after(connection, found.snapshot.id, alert.started_at, found.state.cursor)
        yield Happening(seq - 1, alert.started_at, f"{label(alert.kind)} alert")
