"""CUSUMs of log-likelihood ratios, over blocks of scores. Rows are sums, columns are blocks."""

import math

import numpy as np

from guardcal.stats.arrays import Floats

BLOCK = 10
LIMIT = math.log(1_000_000)
"""Under its null, a sum gets here less than once in a million scores (Lorden, 1971)."""

CAP = LIMIT / 7.5
"""The most that one block adds. A burst of 40 touches five blocks: two thirds of an alarm."""

STRETCH = 2_000 * BLOCK
"""The most scores to take at once: it keeps the arrays in cache and decay factors in range."""

_ONES = np.ones(BLOCK)


def block_sums(values: Floats) -> Floats:
    """Totals of each BLOCK values along the last axis."""
    return (values.reshape(-1, BLOCK) @ _ONES).reshape(*values.shape[:-1], -1)


def bernoulli_evidence(hits: Floats, null: Floats | float, odds: Floats | float) -> Floats:
    """The log-likelihood ratio of a block's hits, for odds that are `odds` times the null's."""
    return np.asarray(hits * np.log(odds) - BLOCK * np.log1p(null * (odds - 1)))


def accumulate(start: tuple[float, ...], evidence: Floats) -> Floats:
    """Each sum after each block, kept between 0 and LIMIT."""
    before = np.array(start)[:, None]
    steps = np.minimum(evidence, CAP)
    walk = before + steps.cumsum(axis=1)
    path: Floats = walk - np.minimum(np.minimum.accumulate(walk, axis=1), 0)
    if path.max() > LIMIT:
        over = path.max(axis=1) > LIMIT
        path[over] = _between_both_ends(before[over], steps[over])
    return path


def _between_both_ends(before: Floats, steps: Floats) -> Floats:
    walk = before + steps.cumsum(axis=1)
    path: Floats = LIMIT + (walk - np.maximum(np.maximum.accumulate(walk, axis=1), LIMIT))
    if path.min() >= 0:
        return path
    # A block maps x to clip(x + shift, low, high). Two such maps in turn make a third,
    # so all the prefixes come from log2(blocks) passes in place of a loop over blocks.
    shift, low, high = steps, np.zeros_like(steps), np.full_like(steps, LIMIT)
    span = 1
    while span < steps.shape[1]:
        floor, ceiling, later = low[:, span:], high[:, span:], shift[:, span:]
        low[:, span:], high[:, span:], shift[:, span:] = (
            np.minimum(np.maximum(low[:, :-span] + later, floor), ceiling),
            np.minimum(np.maximum(high[:, :-span] + later, floor), ceiling),
            shift[:, :-span] + later,
        )
        span *= 2
    return np.minimum(np.maximum(before + shift, low), high)


def last_zeros(path: Floats) -> list[int]:
    """For each sum, how many blocks had passed when it was last 0; 0 if it never was."""
    blocks: list[int] = ((path == 0) * np.arange(1, path.shape[1] + 1)).max(axis=1).tolist()
    return blocks
