"""The order-statistic threshold and the distribution of its false-positive rate (FPR).

Flag what is strictly above the (k+1)-th largest of n independent benign scores. The true FPR of
that rule is Beta(k+1, n-k), or lower with ties (Tong, Feng and Li, Science Advances, 2018).

>>> allowed_outliers(500, budget=0.02, confidence=0.95)
4
>>> nth_largest(np.arange(1.0, 501.0), 4)
496.0
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from guardcal.stats.arrays import Floats


@dataclass(frozen=True)
class FprDistribution:
    """What the true FPR may be. `upper_bound` is one-sided, at the stated confidence."""

    upper_bound: float
    median: float
    p05: float
    p95: float


def keep_probability(n: int, k: int, budget: float) -> float:
    """The chance that allowing k outliers among n scores gives a true FPR within `budget`."""
    return float(special.betainc(k + 1, n - k, budget)) if k < n else 0.0


@lru_cache(maxsize=4096)
def allowed_outliers(n: int, budget: float, confidence: float) -> int | None:
    """The largest k that keeps the budget at this confidence; None if n is too small for any."""
    first_bad = bisect_left(
        range(n), True, key=lambda k: keep_probability(n, k, budget) < confidence
    )
    return first_bad - 1 if first_bad else None


@lru_cache(maxsize=1024)
def scores_required(budget: float, confidence: float, allowed: int = 0) -> int:
    """The smallest n that certifies the budget while allowing this many outliers."""
    return bisect_left(
        range(2**53), True, key=lambda n: keep_probability(n, allowed, budget) >= confidence
    )


def fpr_distribution(n: int, k: int, confidence: float) -> FprDistribution:
    quantiles = special.betaincinv(k + 1, n - k, np.array([confidence, 0.5, 0.05, 0.95]))
    return FprDistribution(*quantiles.tolist())


def nth_largest(values: Floats, k: int) -> float:
    """The value with k places above it: the maximum for k = 0. Never interpolated."""
    place = len(values) - 1 - k
    return float(np.partition(values, place)[place])
