"""CUSUMs of log-likelihood ratios, over blocks of scores. Rows are blocks, columns are sums."""

import math

import numpy as np

from guardcal.stats.arrays import Floats, Ints

BLOCK = 10
LIMIT = math.log(1_000_000)
"""Under its null, a sum gets here less than once in a million scores (Lorden, 1971)."""

CAP = LIMIT / 7.5
"""The most that one block adds. A burst of 40 touches five blocks: two thirds of an alarm."""

STRETCH = 1_000 * BLOCK
"""The most scores to take at once: it keeps the arrays in cache and decay factors in range."""


def block_sums(values: Floats) -> Floats:
    """Totals of each BLOCK rows."""
    return np.add.reduceat(values, np.arange(0, len(values), BLOCK))


def bernoulli_evidence(hits: Floats, null: Floats | float, odds: Floats | float) -> Floats:
    """The log-likelihood ratio of a block's hits, for odds that are `odds` times the null's."""
    return np.asarray(hits * np.log(odds) - BLOCK * np.log1p(null * (odds - 1)))


def accumulate(start: Floats, evidence: Floats) -> Floats:
    """Each sum after each block, kept between 0 and LIMIT."""
    steps = np.minimum(evidence, CAP)
    walk = start + steps.cumsum(axis=0)
    path: Floats = walk - np.minimum(np.minimum.accumulate(walk), 0)
    if path.max() <= LIMIT:
        return path
    return _between_both_ends(start, steps)


def _between_both_ends(start: Floats, steps: Floats) -> Floats:
    # A block maps x to clip(x + shift, low, high). Two such maps in turn make a third,
    # so all the prefixes come from log2(blocks) passes in place of a loop over blocks.
    shift, low, high = steps, np.zeros_like(steps), np.full_like(steps, LIMIT)
    span = 1
    while span < len(steps):
        floor, ceiling, later = low[span:], high[span:], shift[span:]
        low[span:], high[span:], shift[span:] = (
            np.minimum(np.maximum(low[:-span] + later, floor), ceiling),
            np.minimum(np.maximum(high[:-span] + later, floor), ceiling),
            shift[:-span] + later,
        )
        span *= 2
    return np.minimum(np.maximum(start + shift, low), high)


def last_zeros(path: Floats) -> Ints:
    """For each sum, how many blocks had passed when it was last 0; 0 if it never was."""
    blocks: Ints = ((path == 0) * np.arange(1, len(path) + 1)[:, None]).max(axis=0)
    return blocks
