"""Counts of rounded scores. Unlike quantiles, they can be added and subtracted exactly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from guardcal.stats.arrays import Floats, Ints
from guardcal.stats.quantiles import Quantile, quantile_places

_BITS = 7
"""Significant bits kept: an error under 0.8%, for 64 counts in each doubling of the score."""


@dataclass(frozen=True)
class Histogram:
    values: Floats
    """Distinct and rising."""
    counts: Ints

    def quantile(self, p: float) -> float | None:
        """The rounded value of the score that has rank ceil(p * n)."""
        if not len(self.values):
            return None
        reached = self.counts.cumsum()
        return float(self.values[reached.searchsorted(math.ceil(p * reached[-1]))])

    def interval(self, p: float) -> Quantile:
        """As `quantile_interval` would give for the rounded scores."""
        reached, places = self.counts.cumsum(), quantile_places(int(self.counts.sum()), p)
        rows = (None if place is None else reached.searchsorted(place + 1) for place in places)
        return Quantile(*(None if row is None else float(self.values[row]) for row in rows))

    def mirrored(self) -> "Histogram":
        return Histogram(0.0 - self.values[::-1], self.counts[::-1])


def histogram_of(scores: Floats) -> Histogram:
    """Probabilities crowd towards 1, so from 0.5 to 1 it is the distance to 1 that is rounded."""
    near_one = (scores > 0.5) & (scores < 1)
    fraction, power = np.frexp(np.where(near_one, 1 - scores, scores))
    with np.errstate(over="ignore"):
        rounded = np.nan_to_num(np.ldexp(np.round(fraction * 2**_BITS), power - _BITS))
    return Histogram(*np.unique(np.where(near_one, 1 - rounded, rounded), return_counts=True))


def combined(parts: Sequence[Histogram]) -> Histogram:
    """Their sum. A part with negative counts is taken away."""
    every_value = np.concatenate([np.empty(0), *(part.values for part in parts)])
    every_count = np.concatenate([np.empty(0, np.int64), *(part.counts for part in parts)])
    values, place = np.unique(every_value, return_inverse=True)
    counts = np.bincount(place, every_count, len(values)).astype(np.int64)
    return Histogram(values[counts > 0], counts[counts > 0])
