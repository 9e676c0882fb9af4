"""Proportions with their uncertainty."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from guardcal.stats.arrays import Floats
from guardcal.stats.sample_sizes import z_score


@dataclass(frozen=True)
class Rate:
    """A proportion, its two-sided Wilson interval, and its exact one-sided upper bound."""

    count: int
    total: int
    rate: float | None
    low: float
    high: float
    upper_bound: float


@dataclass(frozen=True)
class PerDay:
    """A rate as a number of requests a day."""

    expected: float | None
    low: float
    high: float


def rate_of(count: int, total: int, confidence: float = 0.95) -> Rate:
    """Bounds from Wilson (1927) and Clopper and Pearson (1934).

    >>> round(rate_of(7, 500).high, 4)
    0.0286
    """
    if not 0 <= count <= total:
        raise ValueError(f"count is {count}; it must be from 0 to the total, {total}")
    if total == 0:
        return Rate(0, 0, None, 0.0, 1.0, 1.0)
    p = count / total
    z = z_score(confidence)
    centre = p + z * z / (2 * total)
    spread = z * math.sqrt(p * (1 - p) / total + z * z / (4 * total * total))
    scale = 1 + z * z / total
    low = 0.0 if count == 0 else (centre - spread) / scale
    if count == total:
        return Rate(count, total, p, low, 1.0, 1.0)
    bound = float(special.betaincinv(count + 1, total - count, confidence))
    return Rate(count, total, p, low, (centre + spread) / scale, bound)


def per_day(rate: Rate, daily_requests: int) -> PerDay:
    expected = None if rate.rate is None else rate.count * daily_requests / rate.total
    return PerDay(expected, rate.low * daily_requests, rate.high * daily_requests)


def flagged_rate(risks: Floats, threshold: float, confidence: float = 0.95) -> Rate:
    """The share of these risks that are strictly above the threshold."""
    return rate_of(int(np.count_nonzero(risks > threshold)), len(risks), confidence)
