"""Runs of equal scores, and how long one must be to be no accident."""

import math

import numpy as np

from guardcal.stats.arrays import Floats

_LOG_ODDS = math.log(1e12)
"""Against a run, far beyond the number of scores, since real ones are not independent."""
_HABIT = 5
"""Scores that often repeat themselves need this many times their longest run."""
_REPEATED = 4
"""Continuous scores are never equal this many times in a row."""


def _runs(values: Floats) -> tuple[Floats, Floats]:
    """Each run's value and length."""
    starts = np.flatnonzero(np.concatenate(([True], values[1:] != values[:-1])))
    return values[starts], np.diff(starts, append=len(values)).astype(np.float64)


def repeated(values: Floats) -> Floats:
    """The values that come several times in a row."""
    each, lengths = _runs(values)
    return np.unique(each[lengths >= _REPEATED])


def stickiness(values: Floats) -> float:
    """How much more often a score equals the one before than the values' shares explain."""
    if not (repeats := float(np.mean(values[1:] == values[:-1]))):
        return 0.0
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return repeats - float(shares @ shares)


def improbable_length(value: float, known: Floats) -> float:
    """The shortest run of this value that scores like the `known` ones would not give.

    If m of n had other values, a run of L has a chance of about (n / (n + L))^m. That allows for
    m being a sample, so the zeros of a binary detector are never improbable.

    >>> round(improbable_length(0, np.arange(1_000) % 10 // 9))
    318
    """
    if not (others := int(np.count_nonzero(known != value))):
        return math.inf
    each, lengths = _runs(known)
    _, which = np.unique(each, return_inverse=True)
    share = np.bincount(which, lengths)[which] / len(known)
    habit = lengths[lengths * np.log(share) < -_LOG_ODDS].max(initial=0)
    return max(len(known) * math.expm1(_LOG_ODDS / others), _HABIT * float(habit))


def floored_walk(start: float, steps: np.ndarray) -> Floats:
    """A running total that never goes below 0."""
    walk = start + np.cumsum(steps, dtype=np.float64)
    return np.asarray(walk - np.minimum(np.minimum.accumulate(walk), 0))
