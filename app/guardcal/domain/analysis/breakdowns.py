"""Whom the flags fall on: a rate for each value of each tag that the recent scores carry."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from guardcal.domain.analysis import intervals
from guardcal.domain.analysis.intervals import MAX_STRATA, RateSample
from guardcal.stats.rates import Rate

_MAX_TAGS = 8
_LEADERS = 3

Stratum = tuple[str, Rate]


@dataclass(frozen=True)
class Breakdown:
    tag: str
    rows: list[Stratum]
    """Highest first, by the interval's low end, so that a tiny one does not lead by luck."""
    selected: bool
    """The window against the threshold that it gave, since too few of its scores met one."""

    @property
    def most_flags(self) -> list[Stratum]:
        return sorted(self.rows, key=lambda row: -row[1].count)

    @property
    def highest_rate(self) -> Stratum:
        return max(self.rows, key=lambda row: row[1].rate or 0)

    @property
    def leaders(self) -> list[Stratum]:
        """A few rows, among them those with the highest rates and those with the most flags."""
        ranked = [*self.most_flags[:_LEADERS], self.highest_rate, *self.rows]
        shown = list(dict(ranked))[: 2 * _LEADERS]
        return [row for row in self.rows if row[0] in shown]

    def most_affected(self, budget: float) -> Stratum:
        """The value with the most flags past the budget."""
        return max(self.rows, key=lambda row: _excess(row, budget))


def breakdowns(
    sample: RateSample,
    tags: Mapping[int, Mapping[str, str]],
    threshold: float | None,
    budget: float,
) -> list[Breakdown]:
    """For each common tag, bar any with so many values that it is more like an id.

    The tag with the most affected value is first.
    """
    found = []
    for tag, _ in Counter(tag for own in tags.values() for tag in own).most_common(_MAX_TAGS):
        values = {seq: own[tag] for seq, own in tags.items() if tag in own}
        if len(set(values.values())) <= MAX_STRATA:
            found.append(_breakdown(tag, intervals.strata(sample, values, threshold, 0.95)))
    return sorted(
        (each for each in found if each.rows),
        key=lambda each: (len(each.rows) == 1, -_excess(each.most_affected(budget), budget)),
    )


def _breakdown(tag: str, strata: Mapping[str, intervals.Rates]) -> Breakdown:
    measured = [(value, rates.measured_fpr) for value, rates in strata.items()]
    window = [(value, rates.window_fpr) for value, rates in strata.items() if rates.window_fpr]
    selected = 2 * sum(r.total for _, r in measured) < sum(r.total for _, r in window)
    rows = (row for row in (window if selected else measured) if row[1].total)
    return Breakdown(tag, sorted(rows, key=lambda row: (-row[1].low, -row[1].total)), selected)


def _excess(row: Stratum, budget: float) -> float:
    return row[1].count - budget * row[1].total
