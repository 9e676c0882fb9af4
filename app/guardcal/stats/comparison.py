"""The difference between two independent proportions."""

import math
from bisect import bisect_left

from guardcal.stats.rates import Rate
from guardcal.stats.sample_sizes import Z_POWER, z_score

_STEPS = 2**50


def difference_interval(a: Rate, b: Rate) -> tuple[float, float, float]:
    """a - b, and its interval built from the two Wilson intervals (Newcombe's hybrid score)."""
    p, q = a.count / a.total, b.count / b.total
    low = p - q - math.hypot(p - a.low, b.high - q)
    high = p - q + math.hypot(a.high - p, q - b.low)
    return p - q, max(low, -1.0), min(high, 1.0)


def smallest_resolved(a: Rate, b: Rate, confidence: float) -> float | None:
    """The smallest true difference that samples of these sizes detect with POWER, if any.

    The rate nearer to 0 or 1 stays put and the other moves inwards. The textbook formula, which
    takes both variances at the observed rates, would say that 0/500 and 0/500 resolve anything.
    """
    (p, n), (_, m) = sorted((min(r.count, r.total - r.count) / r.total, r.total) for r in (a, b))
    z = z_score(confidence)

    def detected(step: int) -> bool:
        q = p + (1 - p) * step / _STEPS
        pooled = (p * n + q * m) / (n + m)
        if_equal = math.sqrt(pooled * (1 - pooled) * (1 / n + 1 / m))
        if_apart = math.sqrt(p * (1 - p) / n + q * (1 - q) / m)
        return q - p > z * if_equal + Z_POWER * if_apart

    first = bisect_left(range(_STEPS), True, key=detected)
    return (1 - p) * first / _STEPS if first < _STEPS else None
