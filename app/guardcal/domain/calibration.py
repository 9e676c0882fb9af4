"""What a window certifies, before any hold or pin has its say."""

import math
from dataclasses import dataclass

from guardcal.domain.policy import Policy
from guardcal.domain.window import Window
from guardcal.stats.certificate import (
    FprDistribution,
    allowed_outliers,
    fpr_distribution,
    nth_largest,
    scores_required,
)
from guardcal.stats.clusters import effective_size


@dataclass(frozen=True)
class Calibration:
    n: int
    effective_n: int
    scores_needed: int = 0
    allowed: int | None = None
    risk: float | None = None
    """The certified threshold; None when the window is too small."""
    fpr: FprDistribution | None = None


def calibrate(window: Window, policy: Policy) -> Calibration:
    n = effective_n = len(window)
    if n and window.group is not None:
        effective_n = effective_size(window.risk, window.group, policy.budget)
    k = allowed_outliers(effective_n, policy.budget, policy.confidence)
    if k is None:
        short = scores_required(policy.budget, policy.confidence) - effective_n
        return Calibration(n, effective_n, math.ceil(short * n / effective_n) if n else short)
    # The same share of the window lies at or beyond the threshold as of the smaller sample.
    allowed = (k + 1) * n // effective_n - 1
    fpr = fpr_distribution(effective_n, k, policy.confidence)
    return Calibration(n, effective_n, 0, allowed, nth_largest(window.risk, allowed), fpr)
