"""How a stream's traffic compares with its baseline."""

from dataclasses import dataclass
from datetime import datetime

from guardcal.domain.calibration.certification import carried_over
from guardcal.domain.calibration.learning import baseline_of, usual_range
from guardcal.domain.calibration.state import State
from guardcal.domain.calibration.summary import DriftStatus, Movement
from guardcal.domain.names import StreamName
from guardcal.domain.policy import mirror
from guardcal.runtime.queries.streams import serving
from guardcal.runtime.service import Service
from guardcal.stats.rates import Rate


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
class DriftReport:
    """`baseline_threshold_fpr` is what a threshold certified on the baseline flags now.

    `usual_range` is null until the stream has been seen at the same hours on two days.
    """

    status: DriftStatus
    median: Movement
    p99: Movement
    changed_at: datetime | None
    baseline_threshold_fpr: Rate
    usual_range: UsualLevels | None


def drift_report(service: Service, stream: StreamName) -> DriftReport:
    found = serving(service, stream)
    with service.database.read() as connection:
        baseline, current = found.baseline(connection), found.current(connection)
    summary, fpr = found.published.summary, carried_over(baseline, current, found.state.policy)
    usual = _usual_levels(found.state)
    return DriftReport(summary.status, summary.median, summary.p99, summary.changed_at, fpr, usual)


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
