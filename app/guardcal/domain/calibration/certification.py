"""What a window certifies, before any hold or pin has its say."""

import math
from dataclasses import dataclass

from guardcal.domain.calibration.window import RECENT_SIZE, Window
from guardcal.domain.policy import Policy
from guardcal.domain.scores import Scores
from guardcal.stats.certificate import (
    FprDistribution,
    allowed_outliers,
    fpr_distribution,
    nth_largest,
    scores_required,
)
from guardcal.stats.clusters import effective_size
from guardcal.stats.rates import Rate, rate_of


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


def carried_over(baseline: Scores, current: Scores, policy: Policy) -> Rate:
    """What a threshold certified on the start of the baseline flags of the current scores.

    Scores that helped to choose it are left out, so the rate is measured and not selected.
    """
    chosen_on = baseline[: max(RECENT_SIZE, scores_required(policy.budget, policy.confidence))]
    k = allowed_outliers(len(chosen_on), policy.budget, policy.confidence)
    if k is None:
        return rate_of(0, 0)
    later = current.risk[current.seq > chosen_on.seq[-1]]
    return rate_of(int((later > nth_largest(chosen_on.risk, k)).sum()), len(later))
