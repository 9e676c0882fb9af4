"""What a window certifies, before any hold or pin has its say."""

import math
from dataclasses import dataclass, replace

import numpy as np

from guardcal.domain.calibration.window import RECENT_SIZE, Basis
from guardcal.domain.policy import Policy
from guardcal.domain.scores import Scores, Window
from guardcal.stats.certificate import (
    FprDistribution,
    allowed_outliers,
    fpr_distribution,
    nth_largest,
    scores_required,
)
from guardcal.stats.clusters import effective_size, groups_to_set_aside
from guardcal.stats.rates import Rate, flagged_rate, rate_of


@dataclass(frozen=True)
class Certificate:
    n: int
    effective_n: int
    scores_needed: int = 0
    allowed: int | None = None
    risk: float | None = None
    """The certified threshold; None when the window is too small."""
    fpr: FprDistribution | None = None
    unspent: int = 0
    """For a panel's member, how many of the outliers allowed it are tied with its threshold."""


def basis_of(window: Window, policy: Policy, muted: tuple[int, ...] = ()) -> Basis:
    """Muted groups are always set aside: what no monitor watches must not move a threshold."""
    if window.group is None or not len(window) or not policy.set_aside_groups:
        return Basis(window, worth(window, policy.budget))
    used, effective_n = window.without_groups(muted), 0
    groups = tuple(np.intersect1d(muted, window.group).tolist()) if len(used) < len(window) else ()
    if len(used):
        more, effective_n = groups_to_set_aside(used.risk, used.groups, policy.budget)
        used, groups = used.without_groups(more), groups + more
    return Basis(used, effective_n, groups, len(window) - len(used))


def worth(window: Window, budget: float) -> int:
    """How many independent scores a window counts for."""
    if window.group is None or not len(window):
        return len(window)
    return effective_size(window.risk, window.group, budget)


def certify(basis: Basis, budget: float, confidence: float) -> Certificate:
    certificate = sized(basis, budget, confidence)
    if certificate.allowed is None:
        return certificate
    return replace(certificate, risk=nth_largest(basis.window.risk, certificate.allowed))


def sized(basis: Basis, budget: float, confidence: float, fewest_allowed: int = 0) -> Certificate:
    """All but the threshold, which is all that depends on the scores themselves."""
    n, effective_n = len(basis.window), basis.effective_n
    k = allowed_outliers(effective_n, budget, confidence)
    if k is None or k < fewest_allowed:
        short = scores_required(budget, confidence, fewest_allowed) - effective_n
        return Certificate(n, effective_n, math.ceil(short * n / effective_n) if n else short)
    # The same share of the window lies at or beyond the threshold as of the smaller sample.
    allowed = (k + 1) * n // effective_n - 1
    fpr = fpr_distribution(effective_n, k, confidence)
    return Certificate(n, effective_n, 0, allowed, None, fpr)


def carried_over(baseline: Scores, current: Scores, policy: Policy) -> Rate:
    """What a threshold certified on the start of the baseline flags of the current scores.

    Scores that helped to choose it are left out, so the rate is measured and not selected.
    """
    chosen_on = baseline[: max(RECENT_SIZE, scores_required(policy.budget, policy.confidence))]
    k = allowed_outliers(len(chosen_on), policy.budget, policy.confidence)
    if k is None:
        return rate_of(0, 0)
    later = current.risk[current.seq > chosen_on.seq[-1]]
    return flagged_rate(later, nth_largest(chosen_on.risk, k))
