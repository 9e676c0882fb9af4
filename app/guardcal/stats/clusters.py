"""How many independent scores a window of grouped scores is worth."""

import math

import numpy as np
from scipy.special import ndtri, stdtrit

from guardcal.stats.arrays import Bools, Floats, Ints

_ENOUGH_EXCEEDANCES = 40
_LEVEL = 0.95


def effective_size(risk: Floats, group: Ints, budget: float) -> int:
    """n over the design effect of the top scores. Each score of group 0 is a group of its own.

    This is an approximation. Few groups estimate their own spread poorly, which is allowed for
    as in Korn and Graubard (Survey Methodology, 1998).
    """
    n = len(risk)
    grouped = group != 0
    if not grouped.any():
        return n
    _, member, sizes = np.unique(group[grouped], return_inverse=True, return_counts=True)
    if sizes.max() == 1:
        return n
    if sizes.max() == n:
        return 1

    # The few scores past the budget show least clustering just when the threshold is too low,
    # because a large risky group happens to be missing. So look deeper too.
    top = min(math.ceil(budget * n), n - 1)
    depths = {top, max(top, min(max(4 * top, _ENOUGH_EXCEEDANCES), n // 2))}
    effect = max(_design_effect(_in_top(risk, depth), grouped, member, sizes) for depth in depths)

    groups = n**2 / (int(sizes @ sizes) + n - len(member))  # Kish: uneven groups count for fewer
    allowance = float(ndtri(_LEVEL) / stdtrit(max(groups - 1, 1), _LEVEL)) ** 2
    return max(1, round(n * allowance / max(effect, 1)))


def _in_top(risk: Floats, depth: int) -> Floats:
    """1 for the `depth` highest scores. Scores tied for the last places share them."""
    cut = np.partition(risk, -depth)[-depth]
    above, tied = risk > cut, risk == cut
    share: float = (depth - int(above.sum())) / int(tied.sum())
    return np.where(tied, share, above)


def _design_effect(hits: Floats, grouped: Bools, member: Ints, sizes: Ints) -> float:
    """The variance of the share of hits between groups, over that between scores."""
    if hits.min() == hits.max():
        return 1.0
    n = len(hits)
    residual = hits - hits.mean()
    totals = np.bincount(member, residual[grouped])
    # A group pulls the mean toward itself, which hides a part sizes / n of its variance.
    between = (totals**2 / (1 - sizes / n)).sum() + (residual[~grouped] ** 2).sum() / (1 - 1 / n)
    return float(between * (1 - 1 / n) / (residual**2).sum())
