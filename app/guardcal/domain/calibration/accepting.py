"""What a person accepts with a stream's traffic, kept since the new baseline hides the old."""

from dataclasses import dataclass

from guardcal.domain.alerts import AlertKind
from guardcal.domain.calibration.decisions import ACCEPTABLE
from guardcal.domain.calibration.state import State
from guardcal.domain.rhythm.hours import Span


@dataclass(frozen=True)
class TrafficLevel:
    median: float | None
    p99: float | None


@dataclass(frozen=True)
class Accepted:
    resolved: tuple[AlertKind, ...]
    before: TrafficLevel
    after: TrafficLevel
    baseline: Span
    """The first and last seq of the baseline that is replaced."""


def acceptable(state: State) -> Accepted | None:
    """None if no alarm is open that accepting would resolve."""
    resolved = tuple(kind for kind in ACCEPTABLE if kind in state.conditions)
    if not resolved or (published := state.published) is None:
        return None
    median, p99 = published.summary.median, published.summary.p99
    before = TrafficLevel(median.baseline.value, p99.baseline.value)
    after = TrafficLevel(median.current.value, p99.current.value)
    return Accepted(resolved, before, after, published.baseline)
