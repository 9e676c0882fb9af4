"""Whom the flags fall on: the measured rate by each tag that the recent scores carry."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from guardcal.domain import interval
from guardcal.domain.interval import MAX_STRATA, Sample
from guardcal.stats.rates import Rate

_MAX_TAGS = 8
_MAX_ROWS = 6


@dataclass(frozen=True)
class Breakdown:
    tag: str
    values: int
    rows: list[tuple[str, Rate]]
    """The worst few, worst first."""


def breakdowns(sample: Sample, tags: Mapping[int, Mapping[str, str]]) -> list[Breakdown]:
    """For the commonest tags; the one with the worst stratum comes first."""
    common = Counter(tag for own in tags.values() for tag in own).most_common(_MAX_TAGS)
    found = []
    for tag, _ in common:
        values = {seq: own[tag] for seq, own in tags.items() if tag in own}
        if len(set(values.values())) <= MAX_STRATA:
            strata = interval.strata(sample, values, None, 0.95).items()
            rows = [(value, r.measured_fpr) for value, r in strata if r.measured_fpr.total]
            found += [Breakdown(tag, len(rows), rows[:_MAX_ROWS])] if rows else []
    return sorted(found, key=lambda breakdown: -breakdown.rows[0][1].low)
