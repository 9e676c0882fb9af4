"""Where new scores fall among a baseline's, from a few of its order statistics."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from guardcal.stats.arrays import Floats

CENTRE, NEAR_TAIL, TAIL, FAR_TAIL = range(4)
"""The rows of `Ruler.measure`."""

NEAR_TAIL_SHARE = 0.03
_OCTILES = tuple(eighth / 8 for eighth in range(1, 8))
_TAILS = (NEAR_TAIL_SHARE, 0.01, 0.002)
_OCTILE_SD = math.sqrt((8**2 - 1) / 12)
RANK_PER_CENTRE = _OCTILE_SD / 8
"""How far along the baseline, as a share of it, one unit of the CENTRE row is."""


@dataclass(frozen=True)
class Ruler:
    n: int
    cuts: tuple[float, ...]
    ties: tuple[float, ...]
    """The chance that a score equal to a cut would pass it, were ties broken at random."""

    def measure(self, risk: Floats) -> Floats:
        """A column for each score: its standardised octile, and whether it passes each tail cut."""
        edges, table = _table(self)
        # With so few edges, comparing with each is several times faster than a binary search.
        ranges = (risk >= edges).view(np.uint8).sum(axis=0, dtype=np.uint8)
        measured: Floats = table.take(ranges, axis=1)
        return measured

    def place_of(self, row: int) -> tuple[float, float]:
        """A key that orders rulers by the cuts behind one row of `measure`, ties included."""
        tail = len(_OCTILES) + row - NEAR_TAIL
        cuts = slice(0, len(_OCTILES)) if row == CENTRE else slice(tail, tail + 1)
        return sum(cut / len(_OCTILES) for cut in self.cuts[cuts]), -sum(self.ties[cuts])

    @property
    def median(self) -> float:
        return self.cuts[len(_OCTILES) // 2]

    def cut_within(self, share: float) -> float:
        """The lowest tail cut that no more than this share passes, or else the highest."""
        tails = zip(_TAILS, self.cuts[len(_OCTILES) :], strict=True)
        return next((cut for passing, cut in tails if passing <= share), self.cuts[-1])

    @property
    def tail_rates(self) -> list[float]:
        """The share of scores like the baseline's that is expected past each tail cut."""
        return [_place(self.n, share) / (self.n + 1) for share in _TAILS]


def fit_ruler(baseline: Floats) -> Ruler:
    n = len(baseline)
    ordered = np.sort(baseline)
    places = np.array([_place(n, share) for share in _OCTILES + _TAILS])
    cuts = ordered[n - places]
    first, end = ordered.searchsorted(cuts), ordered.searchsorted(cuts, side="right")
    ties = (places - (n - end)) / (end - first + 1)
    return Ruler(n, tuple(cuts.tolist()), tuple(ties.tolist()))


def _place(n: int, share: float) -> int:
    """Counting from the largest score, which is 1."""
    return max(round((n + 1) * share), 1)


@lru_cache(maxsize=4096)
def _table(ruler: Ruler) -> tuple[Floats, Floats]:
    """Ranges of scores that measure alike, each cut being a range of its own, and the measures."""
    edges = np.unique([*ruler.cuts, *(math.nextafter(cut, math.inf) for cut in ruler.cuts)])
    lowest = np.concatenate(([-math.inf], edges))[:, None]
    passed = np.where(lowest == ruler.cuts, ruler.ties, lowest > ruler.cuts)
    octiles, tails = np.split(passed.T, [len(_OCTILES)])
    centre = (octiles.sum(axis=0) - len(_OCTILES) / 2) / _OCTILE_SD
    return edges[:, None], np.vstack((centre, tails))
