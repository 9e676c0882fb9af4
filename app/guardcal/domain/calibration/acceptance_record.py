"""What a person accepts with a stream's traffic, kept since the new baseline hides the old."""

from dataclasses import dataclass

from guardcal.domain.alerts import AlertKind
from guardcal.domain.calibration.decisions import ACCEPTABLE
from guardcal.domain.calibration.state import State
from guardcal.domain.calibration.step import baseline_span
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
    member: str | None
    """In a panel, whose levels and baseline these are: the first that drifted."""


def acceptable(state: State) -> Accepted | None:
    """None if no alarm is open that accepting would resolve."""
    resolved = tuple(kind for kind in ACCEPTABLE if kind in state.conditions)
    if not resolved or (published := state.published) is None:
        return None
    member = published.summary.drifting_member
    summary = published.summary.members[member] if member else published.summary
    baseline = baseline_span(state.members[member])[:2] if member else published.baseline
    median, p99 = summary.median, summary.p99
    before = TrafficLevel(median.baseline.value, p99.baseline.value)
    after = TrafficLevel(median.current.value, p99.current.value)
    return Accepted(resolved, before, after, baseline, member)
