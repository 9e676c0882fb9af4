"""How many independent scores a window of grouped scores is worth, and which groups spoil it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from guardcal.stats.arrays import Bools, Floats, Ints

MOST_SET_ASIDE = 20
GROUPS_FOR_EACH = 20
"""At most one group in this many is set aside, so the promise still covers nearly everyone."""

_ENOUGH_EXCEEDANCES = 40
_LEVEL = 0.95
_COLLAPSE, _BEYOND_DOUBT = 3, 6
"""Leaving out a few honest groups seldom triples a window's worth, and hardly ever sextuples it."""
_MOSTLY = 2 / 3
_DOMINANT = 0.2
"""A group with more of the scores than this spoils a window, whatever its scores are."""


@dataclass(frozen=True)
class _Members:
    """Scores with their groups numbered from 1. A score of group 0 is a group of its own."""

    risk: Floats
    member: Ints
    sizes: Ints
    """By group number, with 0 in the first place."""

    def without(self, number: int) -> "_Members":
        kept, sizes = self.member != number, self.sizes.copy()
        sizes[number] = 0
        return _Members(self.risk[kept], self.member[kept], sizes)


def _numbered(risk: Floats, group: Ints) -> tuple[_Members, Ints]:
    """Also gives the group that each number stands for."""
    grouped, member = group != 0, np.zeros(len(risk), np.int64)
    names, places, sizes = np.unique(group[grouped], return_inverse=True, return_counts=True)
    member[grouped] = places + 1
    return _Members(risk, member, np.append(0, sizes)), np.append(0, names)


def count_groups(group: Ints) -> int:
    named = group[group != 0]
    return len(np.unique(named)) + len(group) - len(named)


def effective_size(risk: Floats, group: Ints, budget: float) -> int:
    """n over the design effect of the top scores. Each score of group 0 is a group of its own.

    This is an approximation. Few groups estimate their own spread poorly, which is allowed for
    as in Korn and Graubard (Survey Methodology, 1998).
    """
    return _weigh(_numbered(risk, group)[0], budget)[0]


def groups_to_set_aside(risk: Floats, group: Ints, budget: float) -> tuple[tuple[int, ...], int]:
    """The few groups that make the effective size collapse, and that size without them.

    Groups are taken out one at a time, the worst first. If that triples the effective size at
    some point, the fewest are set aside that reach two thirds of the best, unless the gain
    is moderate and their scores look honest.

    >>> risk = np.append(np.arange(900.0), [1e6] * 10)
    >>> group = np.append(np.arange(1, 901), [-7] * 10)
    >>> groups_to_set_aside(risk, group, budget=0.02)
    ((-7,), 900)
    """
    members, names = _numbered(risk, group)
    groups = len(names) - 1 + len(risk) - int(members.sizes.sum())
    size, worst = _weigh(members, budget)
    sizes, taken = [size], list[int]()
    while len(taken) < min(MOST_SET_ASIDE, groups // GROUPS_FOR_EACH) and worst:
        if len(members.risk) < _COLLAPSE * sizes[0]:
            break
        taken.append(int(names[worst]))
        members = members.without(worst)
        size, worst = _weigh(members, budget)
        sizes.append(size)
    if max(sizes) < _COLLAPSE * sizes[0]:
        return (), sizes[0]
    fewest = next(count for count, size in enumerate(sizes) if 3 * size >= 2 * max(sizes))
    aside = np.isin(group, taken[:fewest])
    if max(sizes) < _BEYOND_DOUBT * sizes[0] and _may_be_honest(risk, group, aside, budget):
        return (), sizes[0]
    return tuple(taken[:fewest]), sizes[fewest]


def _may_be_honest(risk: Floats, group: Ints, aside: Bools, budget: float) -> bool:
    """A risky user sends ordinary messages too. An abuser hardly does, and a bot sends most."""
    largest = np.unique(group[aside], return_counts=True)[1].max()
    cut = np.quantile(risk[~aside], 1 - budget, method="higher")
    return bool(largest <= _DOMINANT * len(risk) and np.mean(risk[aside] > cut) < _MOSTLY)


def _weigh(members: _Members, budget: float) -> tuple[int, int]:
    """The effective size, and the number of the group that lowers it most; 0 if none does."""
    risk, sizes, n = members.risk, members.sizes, len(members.risk)
    largest = int(sizes.argmax())
    if sizes[largest] <= 1:
        return n, 0
    if sizes[largest] == n:
        return 1, largest

    # The few scores past the budget show least clustering just when the threshold is too low,
    # because a large risky group happens to be missing. So look deeper too.
    top = min(math.ceil(budget * n), n - 1)
    depths = sorted({top, max(top, min(max(4 * top, _ENOUGH_EXCEEDANCES), n // 2))})
    effects = [_design_effect(_in_top(risk, depth), members) for depth in depths]

    groups = n**2 / (int(sizes @ sizes) + n - int(sizes.sum()))  # Kish: uneven ones count for fewer
    allowance = float(ndtri(_LEVEL) / stdtrit(max(groups - 1, 1), _LEVEL)) ** 2
    size = max(1, round(n * allowance / max(1, *(effect for effect, _ in effects))))
    return size, largest if sizes[largest] > _DOMINANT * n else effects[0][1]


def _in_top(risk: Floats, depth: int) -> Floats:
    """1 for the `depth` highest scores. Scores tied for the last places share them."""
    cut = np.partition(risk, -depth)[-depth]
    above, tied = risk > cut, risk == cut
    share: float = (depth - int(above.sum())) / int(tied.sum())
    return np.where(tied, share, above)


def _design_effect(hits: Floats, members: _Members) -> tuple[float, int]:
    """The variance of the share of hits between groups, over that between scores.

    Also gives the group of several scores that adds most to it.
    """
    if hits.min() == hits.max():
        return 1.0, 0
    n, sizes = len(hits), members.sizes
    residual = hits - hits.mean()
    squares = residual**2
    # A group pulls the mean toward itself, which hides a part sizes / n of its variance.
    parts = np.bincount(members.member, residual, len(sizes)) ** 2 / (1 - sizes / n)
    between = parts[1:].sum() + squares[members.member == 0].sum() / (1 - 1 / n)
    return float(between * (1 - 1 / n) / squares.sum()), int((parts * (sizes > 1)).argmax())
