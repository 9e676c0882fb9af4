"""Telling a flood of attacks from a busy hour, so that nothing is learnt from it.

A change in who is writing moves all of the scores, and not very far. A flood piles scores past the
top of the usual ones, however the rest stand.
"""

import math

import numpy as np
from scipy.special import bdtrc, ndtr, ndtri

from guardcal.stats.arrays import Floats
from guardcal.stats.drift.ranks import CENTRE, FAR_TAIL, NEAR_TAIL, RANK_PER_CENTRE, Ruler

_LARGEST_SHIFT = 1.5
"""In standard deviations of normal scores. A rhythm wider than this takes a person's accept."""
_HEAVIER = 0.6
"""How much further the top may move than the middle: the reference's own top is noisy."""
_UNLIKELY = 0.01
"""A p-value. Leaving out an honest hour now and then costs little."""
_BEYOND = 1.5
"""Times the reference's share of high scores, which is a sample's."""


def flooded(risk: Floats, reference: Ruler) -> bool:
    """Whether more scores pass the reference's top than their rise as a whole explains."""
    measured = reference.measure(risk)
    rank = min(0.5 + RANK_PER_CENTRE * max(float(measured[CENTRE].mean()), 0), 0.99)
    shift = min(math.sqrt(2) * ndtri(rank), _LARGEST_SHIFT) + _HEAVIER
    return _too_many(measured[FAR_TAIL], float(ndtr(ndtri(reference.tail_rates[-1]) + shift)))


def beyond(risk: Floats, reference: Ruler) -> bool:
    """Whether these scores are clearly riskier than the reference's."""
    return _too_many(reference.measure(risk)[NEAR_TAIL], _BEYOND * reference.tail_rates[0])


def _too_many(passing: Floats, share: float) -> bool:
    count = round(float(np.sum(passing)))
    return bool(count and bdtrc(count - 1, len(passing), min(share, 1)) < _UNLIKELY)
