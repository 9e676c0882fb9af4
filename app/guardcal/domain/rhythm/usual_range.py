"""Learning the levels that a stream's days show, so that a move among them is not drift."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from scipy.special import chdtrc

from guardcal.domain.rhythm.floods import flooded
from guardcal.domain.rhythm.hours import ReadSeqs, Span, sampled
from guardcal.stats.arrays import Floats
from guardcal.stats.drift.evidence import Move
from guardcal.stats.drift.ranks import CENTRE, NEAR_TAIL, Ruler, fit_ruler
from guardcal.stats.drift.shares import CLEARLY, excess, profile_of

LEARNING_DAYS = 9
"""A whole week after a part day, and one more in which the weekend is seen to end."""

_PER_HOUR = 400
_POOL = 500
"""The fewest scores that stand for a level. Neighbouring hours are joined to reach it."""
_MOST = 2_000
"""As in a baseline: a larger reference would take day-to-day noise for drift."""
_FEWEST_TO_COMPARE = 5
_STEADY, _ONE_HOUR = 1e-6, 5
"""The hours differ if together they have this p-value, or one is this many standard errors out.
Both are strict, since a stream is tested on each of its first days."""
_UPPER_QUARTILE = 1
"""The index of the upper quartile in `Ruler.cuts`."""
_LASTING = 20
"""A rise of this many hours on end is no part of a day's rhythm."""


@dataclass(frozen=True)
class UsualRange:
    """A reference for each way in which the scores can leave the range."""

    low_median: Ruler
    high_median: Ruler
    low_tail: Ruler
    high_tail: Ruler

    @property
    def rulers(self) -> dict[Move, Ruler]:
        return {
            ("median", "up"): self.high_median,
            ("median", "down"): self.low_median,
            ("p99", "up"): self.high_tail,
            ("p99", "down"): self.low_tail,
        }

    @cached_property
    def varies(self) -> bool:
        return len(set(self.rulers.values())) > 1


def spanning(levels: Iterable[Ruler]) -> UsualRange:
    levels = list(levels)
    by_median = sorted(levels, key=lambda level: level.place_of(CENTRE))
    by_tail = sorted(levels, key=lambda level: level.place_of(NEAR_TAIL))
    return UsualRange(by_median[0], by_median[-1], by_tail[0], by_tail[-1])


def learn(
    spans: dict[int, Span], read: ReadSeqs, reference: Ruler, tighten: bool
) -> UsualRange | None:
    """From the hours with these spans; None if too little has been seen on two days.

    Floods are left out and, under `tighten`, so is a large rise that lasts most of a day.
    """
    found = zip(spans, sampled(spans.values(), _PER_HOUR, read), strict=True)
    hours = {hour: sample.risk for hour, sample in found if len(sample)}
    hours = {hour: risk for hour, risk in hours.items() if not flooded(risk, reference)}
    if tighten:
        hours = dict(_without_lasting_rises(hours, reference.cuts[_UPPER_QUARTILE]))
    pools = [pool for weekend in (False, True) for pool in _pools(hours, weekend)]
    if not (pools := [pool for pool in pools if not flooded(pool, reference)]):
        return None
    everything = np.concatenate(pools)
    return spanning(map(_ruler, pools if _differ(pools, everything) else [everything]))


def _without_lasting_rises(hours: dict[int, Floats], limit: float) -> Iterator[tuple[int, Floats]]:
    for high, run in groupby(hours.items(), key=lambda item: np.median(item[1]) > limit):
        members = list(run)
        if not high or members[-1][0] - members[0][0] < _LASTING:
            yield from members


def _pools(hours: dict[int, Floats], weekend: bool) -> Iterator[Floats]:
    """Each clock hour of the weekdays or of the weekend, with as many of the next as it needs."""
    slots: list[list[Floats]] = [[] for _ in range(24)]
    for hour, risk in hours.items():
        if ((hour // 24 + 3) % 7 >= 5) == weekend:  # 1970 began on a Thursday.
            slots[hour % 24].append(risk)
    kept = [np.concatenate(days) for days in map(_seen_twice, slots) if days]
    if sum(map(len, kept)) < _POOL:
        return
    for start in range(len(kept)):
        around = kept[start:] + kept[:start]
        yield np.concatenate(
            around[: np.searchsorted(np.cumsum(list(map(len, around))), _POOL) + 1]
        )


def _seen_twice(days: list[Floats]) -> list[Floats]:
    """Without any day whose level, high or low, no other day shares."""
    alike = [[not _apart(day, other) for other in days if other is not day] for day in days]
    return [day for day, others in zip(days, alike, strict=True) if any(others)]


def _apart(day: Floats, other: Floats) -> bool:
    """A day with a handful of scores is no evidence for another, and takes any as its like."""
    if len(other) < _FEWEST_TO_COMPARE:
        return len(day) >= 4 * _FEWEST_TO_COMPARE
    return bool(np.abs(excess(day, profile_of(np.concatenate((day, other))))).max() > CLEARLY / 1.5)


def _differ(pools: list[Floats], everything: Floats) -> bool:
    """On steady traffic the extreme pools are so by chance, and would only dull the alerts."""
    profile = profile_of(everything)
    errors = np.array([excess(pool, profile) for pool in pools])
    spread = chdtrc(len(pools), (errors**2).sum(axis=0)).min()
    return bool(spread < _STEADY or np.abs(errors).max() > _ONE_HOUR)


def _ruler(risk: Floats) -> Ruler:
    return fit_ruler(risk[np.linspace(0, len(risk) - 1, min(len(risk), _MOST), dtype=int)])
