"""One threshold for each of several detectors, under one budget.

This is Wald's successive elimination (Annals of Mathematical Statistics, 1943). Detectors take
turns to remove the remaining request that they score highest, and each one's last is its
threshold. After k + 1 turns on n requests, the share of new requests in which any score is
strictly above its threshold is Beta(k + 1, n - k), however the detectors depend on each other.
Ties only lower it. The weights must not have been chosen from these requests.

>>> rows = np.array([[9, 1], [8, 9], [7, 2], [1, 8], [2, 7], [3, 3]], float)
>>> eliminate(rows, turn_order((1, 1), 4)).thresholds.tolist()
[7.0, 8.0]
>>> turn_order((6, 3, 1), 10)
(0, 1, 2, 0, 0, 1, 0, 0, 1, 0)
"""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from math import lcm

import numpy as np

from guardcal.stats.arrays import Floats, Ints


@dataclass(frozen=True)
class Eliminated:
    """Each array has a place for each detector."""

    thresholds: Floats
    turns: Ints
    unspent: Ints
    """Its earlier turns that took a score tied with its threshold, and so flag nothing."""


@lru_cache(maxsize=64)
def turn_order(weights: tuple[float, ...], turns: int) -> tuple[int, ...]:
    """Each goes to the least turns / weight; a tie to the heavier, and then to the first."""
    # In whole numbers, so that 0.6, 0.3 and 0.1 tie exactly where 6, 3 and 1 do.
    exact = [Fraction(repr(weight)) for weight in weights]
    whole = lcm(*(weight.numerator for weight in exact))
    strides = [int(whole / weight) for weight in exact]
    waiting, order = sorted((0, stride, place) for place, stride in enumerate(strides)), []
    for _ in range(turns):
        due, stride, place = waiting[0]
        heapq.heapreplace(waiting, (due + stride, stride, place))
        order.append(place)
    return tuple(order)


def eliminate(risks: Floats, order: Sequence[int]) -> Eliminated:
    """`risks` has a row for each request. Every column needs a turn, and each turn a row."""
    columns, turns = np.ascontiguousarray(risks.T), Counter(order)
    queues = [iter(_highest(column, len(order)).tolist()) for column in columns]
    gone, taken = set[int](), [list[int]() for _ in columns]
    for place in order:
        for row in queues[place]:
            if row not in gone:
                gone.add(row)
                taken[place].append(row)
                break
    scores = [column[rows] for column, rows in zip(columns, taken, strict=True)]
    return Eliminated(
        thresholds=np.array([each[-1] for each in scores]),
        turns=np.array([turns[place] for place in range(len(columns))]),
        unspent=np.array([np.count_nonzero(each[:-1] == each[-1]) for each in scores]),
    )


def _highest(column: Floats, count: int) -> Ints:
    """Their rows, highest first. Ties go by row, which says nothing of the other columns."""
    cut = np.partition(column, -count)[-count]
    above = np.flatnonzero(column > cut)
    tied = np.flatnonzero(column == cut)[: count - len(above)]
    return np.concatenate([above[np.argsort(-column[above], kind="stable")], tied])


def nearness(risks: Floats, weights: Sequence[float]) -> Floats:
    """One number for each request, high if some detector would soon take it out.

    It shows whether the riskiest requests cluster in a few groups. A cutoff on it would not keep
    a budget, since its ranks come from these same requests.
    """
    soonest = np.full(len(risks), np.inf)
    for column, weight in zip(np.ascontiguousarray(risks.T), weights, strict=True):
        _, place, counts = np.unique(column, return_inverse=True, return_counts=True)
        at_least = np.cumsum(counts[::-1])[::-1]
        np.minimum(soonest, at_least[place] / weight, out=soonest)
    return -soonest
