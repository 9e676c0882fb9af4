"""A running design effect: how much more block totals vary than independent scores would allow.

Each 50 scores are compared with the 50 before, not with an overall mean. So a lasting shift is
one brief disturbance, and does not pass for clustering.
"""

from dataclasses import dataclass

import numpy as np

from guardcal.stats.arrays import Floats
from guardcal.stats.drift.cusum import BLOCK, STRETCH

_HALF = 5
_SPAN = 2 * _HALF * BLOCK
_AGES = np.arange(1, STRETCH // BLOCK + 1, dtype=np.float64)
_HIT_DECAY: Floats = (1 - BLOCK / 1_000) ** _AGES
"""As steady as a plain average of the last 2,000 scores, and quicker to react."""
_RANK_DECAY: Floats = (1 - BLOCK / 500) ** _AGES
"""Quicker still, or clustered traffic that follows an import raises an alarm before it is known."""

ONE_STEP = 60
"""The most that one disturbance counts for, so that a shift does not dull the monitor long."""

_NOISE = 1.15
"""Independent scores often give a ratio this high."""
_GAIN = 1.5
"""Clusters that straddle two halves cancel, so the ratio shows only a part of their effect."""


@dataclass(frozen=True)
class Dispersion:
    totals: tuple[float, ...] = ()
    """The latest blocks' totals."""
    seen: float = 0.0
    expected: float = 0.0


@dataclass(frozen=True)
class Trace:
    """A `Dispersion` after each of some further blocks."""

    totals: Floats
    seen: Floats
    expected: Floats

    @property
    def effect(self) -> Floats:
        # The 1s make the ratio 1 where there has been nothing to measure.
        return np.maximum(1 + _GAIN * ((self.seen + 1) / (self.expected + 1) - _NOISE), 1)

    def after(self, blocks: int) -> Dispersion:
        totals = self.totals[blocks : blocks + 2 * _HALF]
        last = blocks - 1
        return Dispersion(
            tuple(totals.tolist()), float(self.seen[last]), float(self.expected[last])
        )


def unsorted(as_sent: Floats, shuffled: Floats) -> Floats:
    """The order sent, except for blocks that came sorted by score: sorting is not clustering."""
    blocks = as_sent.reshape(-1, BLOCK).T.copy()
    rises, falls = (blocks[1:] > blocks[:-1]).sum(axis=0), (blocks[1:] < blocks[:-1]).sum(axis=0)
    is_sorted = (rises * falls == 0) & (rises + falls >= BLOCK // 2)
    return np.where(is_sorted.repeat(BLOCK), shuffled, as_sent) if is_sorted.any() else as_sent


def trace_ranks(state: Dispersion, totals: Floats, most: float = ONE_STEP) -> Trace:
    """The dispersion after each block, for totals of values with mean 0 and variance 1."""
    history, change, _ = _halves(state, totals, 0)
    seen = np.minimum(change**2 / _SPAN, most)
    return _smooth(state, history, seen, np.ones(len(totals)), _RANK_DECAY)


def trace_hits(state: Dispersion, totals: Floats, rate: float) -> Trace:
    """The dispersion after each block, for counts of events that usually come at `rate`.

    A rise in the rate itself does not count as clustering.
    """
    history, change, hits = _halves(state, totals, rate)
    unit = max(_SPAN * rate * (1 - rate), 1)
    # The caps keep one burst from dulling the monitor for long.
    seen = np.minimum(change**2 / unit, 100)
    expected = np.minimum(hits * (1 - hits / _SPAN) / unit, 10)
    return _smooth(state, history, seen, expected, _HIT_DECAY)


def _halves(state: Dispersion, totals: Floats, mean: float) -> tuple[Floats, Floats, Floats]:
    history = np.concatenate((state.totals or [mean * BLOCK] * 2 * _HALF, totals))
    running = history.cumsum()
    half = running[_HALF:] - running[:-_HALF]
    return history, half[_HALF:] - half[:-_HALF], half[_HALF:] + half[:-_HALF]


def _smooth(
    state: Dispersion, history: Floats, seen: Floats, expected: Floats, decay: Floats
) -> Trace:
    decay = decay[: len(seen)]
    return Trace(
        history,
        (state.seen + (seen / decay).cumsum()) * decay,
        (state.expected + (expected / decay).cumsum()) * decay,
    )
