"""Distribution-free intervals for quantiles."""

import math
from dataclasses import dataclass

import numpy as np

from guardcal.stats.arrays import Floats
from guardcal.stats.certificate import allowed_outliers


@dataclass(frozen=True)
class Quantile:
    """A sample quantile and its two-sided interval. What the data cannot give is null."""

    value: float | None
    low: float | None
    high: float | None

    def mirrored(self) -> "Quantile":
        """The same interval for the negated scores."""
        ends = (self.value, self.high, self.low)
        return Quantile(*(None if end is None else 0.0 - end for end in ends))


def quantile_interval(values: Floats, p: float, confidence: float = 0.95) -> Quantile:
    ordered, places = np.sort(values), quantile_places(len(values), p, confidence)
    return Quantile(*(None if place is None else float(ordered[place]) for place in places))


def quantile_places(n: int, p: float, confidence: float = 0.95) -> tuple[int | None, ...]:
    """Where a quantile and its interval's ends lie among n sorted values.

    Each end is an order statistic that misses the true quantile with half of the risk.
    """
    if n == 0:
        return None, None, None
    one_sided = (1 + confidence) / 2
    above = allowed_outliers(n, 1 - p, one_sided)
    below = allowed_outliers(n, p, one_sided)
    return (max(math.ceil(p * n) - 1, 0), below, None if above is None else n - 1 - above)
