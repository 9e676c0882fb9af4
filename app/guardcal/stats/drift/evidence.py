"""Evidence that scores have moved from a baseline: one log-likelihood ratio per alternative."""

from typing import Literal

import numpy as np

from guardcal.stats.arrays import Floats
from guardcal.stats.drift.cusum import BLOCK, bernoulli_evidence
from guardcal.stats.drift.ranks import CENTRE, FAR_TAIL, NEAR_TAIL, TAIL, Ruler

QuantileName = Literal["median", "p99"]
Direction = Literal["up", "down"]
Move = tuple[QuantileName, Direction]

_SHIFTS = np.array([[0.2], [0.45], [1.0], [-0.2], [-0.45], [-1.0]])
"""The shifts of the mean octile that are looked for, in standard deviations."""
_SIZES = np.abs(_SHIFTS)

_ODDS = np.array([[2.0], [2.2], [6.0], [4.5], [0.2]])
_CUTS = np.array([NEAR_TAIL, TAIL, TAIL, FAR_TAIL, TAIL])

ROWS: dict[Move, slice] = {
    ("median", "up"): slice(0, 3),
    ("median", "down"): slice(3, 6),
    ("p99", "up"): slice(6, 10),
    ("p99", "down"): slice(10, 11),
}
STEEP: dict[Move, int] = {("median", "up"): 2, ("median", "down"): 5, ("p99", "up"): 8}
"""The rows of the largest alternatives, which rise and fall fastest."""
ALTERNATIVES = len(_SHIFTS) + len(_ODDS)

_Z = 2.326
"""Each null is a one-sided 99% bound, so that the baseline's own noise is not drift."""
_TAIL_Z = _Z * np.sign(_ODDS - 1)


def centre_evidence(totals: Floats, baseline_size: Floats, effect: Floats) -> Floats:
    """Log-likelihood ratios for a shift of the centre.

    The normal ratio is valid here, since a uniform variable has lighter tails.
    """
    margin = _Z / np.sqrt(baseline_size)
    return np.asarray((totals[CENTRE] * _SHIFTS - BLOCK * _SIZES * (margin + _SIZES / 2)) / effect)


def tail_evidence(totals: Floats, ruler: Ruler, baseline_size: Floats, effect: Floats) -> Floats:
    """Log-likelihood ratios for a change in the tail.

    The nulls are Beta bounds by Wilson and Hilferty's cube root: quick enough for each block.
    """
    rate = np.array(ruler.tail_rates)[_CUTS - NEAR_TAIL, None]
    spread = 1 / np.sqrt(9 * np.maximum(rate * baseline_size, 0.25))
    root = np.maximum(1 + spread * (_TAIL_Z - spread), 0)
    return bernoulli_evidence(totals[_CUTS], rate * root * root * root, _ODDS) / effect


def abrupt_evidence(measured: Floats, move: Move) -> Floats:
    """Evidence score by score, for a change so large that its first score can be picked out."""
    quantile, direction = move
    sign = 1 if direction == "up" else -1
    if quantile == "median":
        return np.asarray(sign * measured[CENTRE] - 0.5)
    return np.asarray(sign * (3 * measured[TAIL] - 0.2))
