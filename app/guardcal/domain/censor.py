"""Noticing a guardrail that posts only what it allowed.

Such a feed cuts each window off at the last threshold, which then ratchets down for ever. Its
mark is that scores keep landing just under the served threshold and none land above it. A real
fall in the scores empties both sides.
"""

from dataclasses import dataclass, replace

import numpy as np

from guardcal.domain.scores import Scores
from guardcal.stats.arrays import Floats
from guardcal.stats.certificate import nth_largest

LIMIT = 30
ABOVE_WEIGHT = 3
STEADY_BAND = 12
"""A band drawn from fewer scores may be lopsided by chance, so it is not trusted for long."""


@dataclass(frozen=True)
class Band:
    """The open interval under the threshold that held as many window scores as lay above it."""

    low: float
    threshold: float
    trusted_for: int | None = None


@dataclass(frozen=True)
class Censor:
    band: Band | None = None
    count: int = 0
    began: int = 0
    """The seq at which the count last left 0."""
    fired: int | None = None
    """The seq that raised the alarm, while it lasts."""

    @property
    def firing(self) -> bool:
        return self.fired is not None


def band_under(threshold: float, window: Floats) -> Band:
    """Both ends are open: a tied value at either would outweigh the other side for good."""
    above = int(np.count_nonzero(window > threshold))
    below = window[window < threshold]
    if not above or len(below) <= above:
        return Band(threshold, threshold)
    trusted_for = None if above >= STEADY_BAND else len(window)
    return Band(nth_largest(below, above), threshold, trusted_for)


def watch_feed(censor: Censor, scores: Scores) -> tuple[Censor, int]:
    """Count until the alarm is raised or ends. Also says how many scores that took."""
    if censor.band is None:
        return censor, len(scores)
    above = scores.risk > censor.band.threshold
    if censor.firing:
        return _await_scores_above(censor, np.flatnonzero(above), len(scores))
    inside = (scores.risk > censor.band.low) & (scores.risk < censor.band.threshold)
    if censor.band.trusted_for is not None:
        inside[censor.band.trusted_for :] = False
    count, began = censor.count, censor.began
    places = np.flatnonzero(above | inside)
    for place, is_above in zip(places.tolist(), above[places].tolist(), strict=True):
        if is_above:
            count = max(count - ABOVE_WEIGHT, 0)
            continue
        if not count:
            began = int(scores.seq[place]) - 1
        count += 1
        if count == LIMIT:
            return Censor(censor.band, count, began, int(scores.seq[place])), place + 1
    return Censor(censor.band, count, began), len(scores)


def _await_scores_above(censor: Censor, places: np.ndarray, total: int) -> tuple[Censor, int]:
    needed = -(-censor.count // ABOVE_WEIGHT)
    if len(places) < needed:
        return replace(censor, count=censor.count - ABOVE_WEIGHT * len(places)), total
    return Censor(), int(places[needed - 1]) + 1
