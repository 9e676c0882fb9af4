"""Whom the flags fall on: the measured rate by each tag that the recent scores carry."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from guardcal.domain.analysis import intervals
from guardcal.domain.analysis.intervals import MAX_STRATA, Sample
from guardcal.stats.rates import Rate

_MAX_TAGS = 8
_MAX_ROWS = 6


@dataclass(frozen=True)
class Breakdown:
    tag: str
    values: int
    rows: list[tuple[str, Rate]]
    """The worst few, worst first."""
    most_affected: tuple[str, Rate]
    """The value with the most flags past the budget: a tiny one can have the worst rate."""


def breakdowns(
    sample: Sample, tags: Mapping[int, Mapping[str, str]], budget: float
) -> list[Breakdown]:
    """The measured rate by each common tag. The tag with the most affected value is first."""
    common = Counter(tag for own in tags.values() for tag in own).most_common(_MAX_TAGS)
    found = []
    for tag, _ in common:
        if rows := _rows(sample, {seq: own[tag] for seq, own in tags.items() if tag in own}):
            most_affected = max(rows, key=lambda row: _excess(row, budget))
            found.append(Breakdown(tag, len(rows), rows[:_MAX_ROWS], most_affected))
    return sorted(found, key=lambda b: (b.values == 1, -_excess(b.most_affected, budget)))


def _rows(sample: Sample, values: Mapping[int, str]) -> list[tuple[str, Rate]]:
    """A row for each value of a tag; none if it has so many that it is more like an id."""
    if len(set(values.values())) > MAX_STRATA:
        return []
    strata = intervals.strata(sample, values, None, 0.95).items()
    return [(value, rates.measured_fpr) for value, rates in strata if rates.measured_fpr.total]


def _excess(row: tuple[str, Rate], budget: float) -> float:
    return row[1].count - budget * row[1].total
