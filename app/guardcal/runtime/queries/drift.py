"""How a stream's traffic compares with its baseline."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from guardcal.domain.calibration.choosing.certification import carried_over
from guardcal.domain.calibration.decisions import OPEN_ENDED
from guardcal.domain.calibration.range_learning import baseline_of, usual_range
from guardcal.domain.calibration.running_monitors import visible
from guardcal.domain.calibration.state import State
from guardcal.domain.calibration.traffic.distortions import Distortion, cause_of
from guardcal.domain.calibration.traffic.spikes import SHARES, span_of_spike
from guardcal.domain.calibration.traffic.summary import DriftStatus, Movement, as_scores, ratio_of
from guardcal.domain.calibration.window import RECENT_SIZE
from guardcal.domain.names import StreamName
from guardcal.domain.policy import mirror
from guardcal.domain.scores import Scores
from guardcal.runtime.queries.streams import calibrated_stream
from guardcal.runtime.service import Service
from guardcal.stats.quantiles import quantile_interval
from guardcal.stats.rates import Rate, rate_of
from guardcal.storage.db.database import Connection
from guardcal.storage.published import CalibratedStream


@dataclass(frozen=True)
class Between:
    low: float
    high: float


@dataclass(frozen=True)
class UsualLevels:
    """The levels that the stream's days have shown. A move among them is not drift."""

    median: Between
    p99: Between
    learning: bool
    """Whether it may still widen by itself."""


@dataclass(frozen=True)
class Spike:
    """How far a quantile went before it came back. `ratio` is to the baseline."""

    value: float
    ratio: float | None


@dataclass(frozen=True)
class MemberDrift:
    status: DriftStatus
    median: Movement
    p99: Movement
    changed_at: datetime | None


@dataclass(frozen=True)
class DriftReport:
    """`baseline_threshold_fpr` is what a threshold certified on the baseline flags now.

    `usual_range` is null until the stream has been seen at the same hours on two days.
    `paused_by` is a fault in the feed. While it lasts nothing is judged, and `current` misleads.
    `spikes` has an entry for each of `median` and `p99` that is `back`.
    A panel's own figures are empty, and `members` compares each with its baseline.
    """

    status: DriftStatus
    median: Movement
    p99: Movement
    changed_at: datetime | None
    baseline_threshold_fpr: Rate
    usual_range: UsualLevels | None
    paused_by: Distortion | None
    spikes: dict[str, Spike]
    members: dict[str, MemberDrift]


def drift_report(service: Service, stream: StreamName) -> DriftReport:
    found = calibrated_stream(service, stream)
    with service.database.read() as connection:
        return report_on(connection, found, found.baseline(connection), found.current(connection))


def report_on(
    connection: Connection, found: CalibratedStream, baseline: Scores, current: Scores
) -> DriftReport:
    state, summary = found.state, found.published.summary
    open_gaps = (gap for gap in state.decisions.gaps if gap.through == OPEN_ENDED)
    return DriftReport(
        status=summary.status,
        median=summary.median,
        p99=summary.p99,
        changed_at=summary.changed_at,
        baseline_threshold_fpr=rate_of(0, 0)
        if state.panel
        else carried_over(baseline, current, state.policy),
        usual_range=_usual_levels(state),
        paused_by=next(map(cause_of, open_gaps), None),
        spikes={} if state.panel else dict(_spikes(connection, found)),
        members={
            name: MemberDrift(m.status, m.median, m.p99, m.changed_at)
            for name, m in summary.members.items()
        },
    )


def _spikes(connection: Connection, found: CalibratedStream) -> Iterator[tuple[str, Spike]]:
    state = found.state
    for move in state.decisions.shifts:
        movement: Movement = getattr(found.published.summary, move[0])
        if not movement.back:
            continue
        first, last = span_of_spike(state.decisions, move)
        scores = visible(found.reader(connection).first_live(first - 1, last, RECENT_SIZE), state)
        reached = as_scores(quantile_interval(scores.risk, SHARES[move[0]]), state.policy.flag)
        if reached.value is not None:
            yield move[0], Spike(reached.value, ratio_of(reached, movement.baseline))


def _usual_levels(state: State) -> UsualLevels | None:
    if (usual := usual_range(state)) is None:
        return None

    def between(*risks: float) -> Between:
        scores = [mirror(risk, state.policy.flag) for risk in risks]
        return Between(min(scores), max(scores))

    baseline = filter(None, [baseline_of(state)])
    return UsualLevels(
        between(usual.low_median.median, usual.high_median.median),
        between(*(level.cut_within(0.01) for level in (*usual.rulers.values(), *baseline))),
        state.rhythm.learning,
    )
