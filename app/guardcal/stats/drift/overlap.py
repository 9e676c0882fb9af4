"""A running design effect for groups whose scores arrive interleaved, such as conversations.

Groups are hashed into a few buckets, so the state stays small however many there are. If a
group's scores resemble each other, the buckets' totals differ by more than chance allows.
"""

from dataclasses import dataclass

import numpy as np

from guardcal.stats.arrays import Floats, Ints

PERIOD = 200
"""The estimate is renewed after this many scores."""

_BUCKETS = 32
_DECAY = 1 - PERIOD / 2_000
_NOISE, _GAIN = 1.3, 1.5
_MOST = 12.0
"""A few permanent groups, such as tenants, look like endless clustering, but are a steady mix."""


@dataclass(frozen=True)
class Overlap:
    totals: tuple[float, ...] = (0.0,) * _BUCKETS
    counts: tuple[float, ...] = (0.0,) * _BUCKETS
    weight: float = 0.0
    """The sum of the grouped scores' squared weights."""
    effect: float = 1.0


def trace_overlap(state: Overlap, values: Floats, group: Ints, seen: int) -> tuple[Overlap, Floats]:
    """The state after these standardised values, and the effect in force at each of them."""
    period = (seen % PERIOD + np.arange(len(values))) // PERIOD
    ended = (seen % PERIOD + len(values)) // PERIOD
    # Multiplying by 2^64 over the golden ratio scatters even consecutive group numbers.
    bucket = (group.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(59)).view(np.int64)
    cell, grouped = period * _BUCKETS + bucket, group != 0
    new_totals, new_counts = (
        np.bincount(cell, weights, (ended + 1) * _BUCKETS).reshape(-1, _BUCKETS)
        for weights in (values * grouped, grouped)
    )
    weight = _decayed(state.weight, new_counts.sum(axis=1, keepdims=True), _DECAY**2)[:, 0]
    totals = _decayed(state.totals, new_totals, _DECAY)
    counts = _decayed(state.counts, new_counts, _DECAY)

    mean = totals.sum(axis=1, keepdims=True) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    excess = ((totals - mean * counts) ** 2).sum(axis=1) - _NOISE * weight
    periods = seen // PERIOD + np.arange(1, ended + 1)
    all_weight = PERIOD * (1 - _DECAY ** (2 * periods)) / (1 - _DECAY**2)
    renewed = np.clip(1 + _GAIN * excess[:-1] / all_weight, 1, _MOST)
    effects = np.concatenate(([state.effect], renewed))
    after = Overlap(
        tuple(totals[-1].tolist()),
        tuple(counts[-1].tolist()),
        float(weight[-1]),
        float(effects[-1]),
    )
    return after, effects[period]


def _decayed(start: float | tuple[float, ...], periods: Floats | Ints, decay: float) -> Floats:
    """Running totals down the rows, in which each row counts `decay` times the next."""
    factor = decay ** np.arange(len(periods), dtype=np.float64)[:, None]
    return np.asarray((np.array(start) + (periods / factor).cumsum(axis=0)) * factor)
