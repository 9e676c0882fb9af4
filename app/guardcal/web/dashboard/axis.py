"""An axis that spreads scores out, whether they sit at 0.00003, at 0.9999, or are logits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from guardcal.stats.arrays import Floats
from guardcal.text.labels import score

MAX_TICKS = 7
_MARGIN = 0.04
_CROWDED = 0.15
"""The middle half of the scores must get this share of a linear axis."""

Tick = tuple[float, str]
"""A place and its label."""


@dataclass(frozen=True)
class Axis:
    name: str
    stretch: Callable[[Floats], Floats]
    low: float
    high: float
    """The ends, as scores."""
    marked: Sequence[float]

    def places(self, scores: Floats) -> Floats:
        """Where scores lie along the axis, from 0 to 1. Those past an end are drawn at it."""
        start, end = self.stretch(np.array([self.low, self.high]))
        share = (self.stretch(np.clip(scores, self.low, self.high)) - start) / (end - start)
        return np.asarray(_MARGIN + share * (1 - 2 * _MARGIN))

    def place(self, value: float) -> float:
        return float(self.places(np.array([value]))[0])

    @property
    def ticks(self) -> list[Tick]:
        ticks: list[Tick] = []
        for value in self.marked:
            if not ticks or self.place(value) - ticks[-1][0] >= 0.75 / MAX_TICKS:
                ticks.append((self.place(value), score(value, digits=12)))
        return ticks


def axis_for(scores: Floats, landmarks: Sequence[float] = ()) -> Axis:
    """An axis that holds every landmark, and all but the most extreme scores."""
    least, lower, upper, most = np.quantile(scores, [0.002, 0.25, 0.75, 0.998], method="nearest")
    low, high = float(min([least, *landmarks])), float(max([most, *landmarks]))
    if upper / 2 - lower / 2 >= _CROWDED * (high / 2 - low / 2):
        return _linear(low, high)
    return axis_over(np.clip(np.concatenate([scores, landmarks]), low, high))


def axis_over(values: Floats) -> Axis:
    """An axis that holds every value, and is linear only where no other scale fits."""
    return _stretched(values) or _linear(float(values.min()), float(values.max()))


def _stretched(shown: Floats) -> Axis | None:
    """None if the scores lie on both sides of 0, or cover too little to need it."""
    if shown.min() >= 0 and shown.max() <= 1:
        return _logit(shown)
    if shown.min() >= 0:
        return _log(shown, 1)
    return _log(-shown, -1) if shown.max() <= 0 else None


def _logit(shown: Floats) -> Axis | None:
    inner = shown[(shown > 0) & (shown < 1)]
    if not len(inner):
        return None
    # Exact 0 and 1 lie infinitely far out, so they are drawn just past everything else.
    low = max(inner.min() / 3, math.ulp(0)) if shown.min() == 0 else inner.min()
    high = min(1 - (1 - inner.max()) / 3, 1 - 2**-53) if shown.max() == 1 else inner.max()
    name = "log scale" if high < 0.2 else "logit scale"
    for steps in ((1,), (1, 3), (1, 2, 5)):
        small = [value for value in _decades(steps) if value < 0.5]
        large = [round(1 - value, 12) for value in reversed(small) if value >= 1e-12]
        if len(marked := [v for v in (*small, 0.5, *large) if low <= v <= high]) >= 3:
            return Axis(name, special.logit, low, high, marked)
    return None


def _log(sizes: Floats, sign: int) -> Axis | None:
    least, most = sizes[sizes > 0].min(), sizes.max()
    for steps in ((1,), (1, 2, 5)):
        if len(marked := [sign * v for v in _decades(steps) if least <= v <= most]) >= 3:
            low, high = sorted((sign * least, sign * most))
            return Axis("log scale", lambda v: np.log(sign * v), low, high, sorted(marked))
    return None


def _decades(steps: Sequence[int]) -> list[float]:
    return [float(f"{step}e{power}") for power in range(-307, 308) for step in steps]


def _linear(low: float, high: float) -> Axis:
    size = max(abs(low), abs(high), 1e-300)
    if high / size - low / size < 1e-10:
        ends = sorted((0.0, low if abs(low) > 1 else math.copysign(1, low)))
        return Axis("linear scale", lambda v: v, ends[0], ends[1], sorted({*ends, low}))
    step = round_step(high / (MAX_TICKS - 1) - low / (MAX_TICKS - 1))
    marked = [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Axis("linear scale", lambda v: v / size, low, high, marked)


def round_step(least: float) -> float:
    """The next of 1, 2 and 5 times a power of ten."""
    return next(step for step in (*_decades((1, 2, 5)), 1e308) if step >= least)
