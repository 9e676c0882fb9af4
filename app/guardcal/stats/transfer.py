"""Leave one source out: thresholds from the other sources, and what chance alone would do."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from scipy import special

from guardcal.stats.arrays import Floats, Ints

NO_THRESHOLD = -1
"""In `allowed`: the fold has no threshold, so it flags nothing."""

_MOST_SHUFFLES = 1999
_FEWEST_SHUFFLES = 199
_SHUFFLED_SCORES = 4_000_000
_SCORES_AT_ONCE = 20_000


def budget_count(n: int, budget: float) -> int:
    """floor(budget * n), in decimal: in binary, 29% of 100 is just under 29."""
    return math.floor(Fraction(repr(budget)) * n)


def held_out_thresholds(benign: Sequence[Floats], allowed: Ints) -> list[float | None]:
    """For each source, the score with `allowed` places above it among all the other sources'."""
    scores = np.concatenate(benign)
    order = np.argsort(-scores)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    thresholds: list[float | None] = []
    ends = np.cumsum([len(part) for part in benign])
    for own, k in zip(np.split(places, ends[:-1]), allowed, strict=True):
        others_above = np.sort(own) - np.arange(len(own))
        place = k + np.count_nonzero(others_above <= k)
        thresholds.append(None if k == NO_THRESHOLD else float(scores[order[place]]))
    return thresholds


def chance_of_as_many(alarms: int, own: int, others: int, allowed: int) -> float:
    """How often a source of `own` scores raises `alarms` or more, if it is like the others.

    Its count is beta-binomial: the threshold's FPR is Beta(allowed + 1, others - allowed), whatever
    the scores' distribution. Ties only lower the count, so the answer is then too high.

    >>> round(chance_of_as_many(1, own=1, others=9, allowed=0), 6)
    0.1
    """
    counts = np.arange(alarms, own + 1)
    a, b = allowed + 1, others - allowed
    ways = -math.log(own + 1) - special.betaln(counts + 1, own - counts + 1)
    logs = ways + special.betaln(a + counts, b + own - counts) - special.betaln(a, b)
    return min(float(np.exp(logs).sum()), 1.0)


def shuffled_false_alarms(
    benign: Sequence[Floats], allowed: Ints, rng: np.random.Generator
) -> Ints:
    """False alarms per fold, one row per random deal of the scores among the sources.

    Only the largest scores can be flagged or be a threshold, so only those are dealt.
    """
    sizes = np.array([len(part) for part in benign])
    depth = _depth_that_matters(sizes, allowed)
    negated = np.sort(-np.concatenate(benign))
    at_least_as_large = np.searchsorted(negated, negated[:depth], side="right").clip(max=depth)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    shuffles = min(max(_SHUFFLED_SCORES // depth, _FEWEST_SHUFFLES), _MOST_SHUFFLES)
    step = max(_SCORES_AT_ONCE // depth, 1)
    alarms = []
    for done in range(0, shuffles, step):
        deals = [
            rng.choice(owners, depth, replace=False) for _ in range(min(step, shuffles - done))
        ]
        alarms.append(_false_alarms(np.array(deals), at_least_as_large, allowed))
    return np.concatenate(alarms)


def _false_alarms(deals: Ints, at_least_as_large: Ints, allowed: Ints) -> Ints:
    """A score is flagged when at most `allowed` scores of other sources are as large as it."""
    (count, depth), sources = deals.shape, len(allowed)
    folds = deals + sources * np.arange(count)[:, None]
    keys = np.sort(folds * depth + np.arange(depth), axis=1).ravel()
    fold, place = np.divmod(keys, depth)
    rivals = at_least_as_large[place]
    own_from, own_to = np.searchsorted(keys, [fold * depth, fold * depth + rivals])
    flagged = rivals - (own_to - own_from) <= allowed[fold % sources]
    return np.bincount(fold[flagged], minlength=count * sources).reshape(count, sources)


def _depth_that_matters(sizes: Ints, allowed: Ints) -> int:
    """How far down the sorted scores a threshold can lie, in all but one deal in a billion."""
    total = int(sizes.sum())
    n, k = sizes[allowed != NO_THRESHOLD], allowed[allowed != NO_THRESHOLD]
    flagged = n * special.betaincinv(k + 1, total - n - k, 1 - 1e-9)
    return min(total, math.ceil(np.max(k + 1 + flagged + 7 * np.sqrt(flagged) + 20)))
