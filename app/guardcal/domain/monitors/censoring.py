"""Noticing a guardrail that posts only what it allowed.

With the flagged scores missing, each new threshold is lower than the one before, without end.
What gives it away is a busy band right below the threshold beside an empty range above. A real
fall in the scores empties both.

A guardrail whose copy of the threshold lags still lets through scores a little above the served
one. So a score speaks for the feed only if it also passes the thresholds served since the count
left 0.
"""

from dataclasses import dataclass, replace

import numpy as np

from guardcal.domain.scores import Scores
from guardcal.stats.arrays import Floats, Ints
from guardcal.stats.certificate import nth_largest

LIMIT = 33
ABOVE_WEIGHT = 3
TRUSTED_WINDOWS = 2
"""A band may be lopsided by chance, which a long enough run of honest scores would show."""
STEADY_WINDOW = 5_000
"""In a smaller window one risky group can lift the threshold far, and its fall is not a ratchet."""


@dataclass(frozen=True)
class Band:
    """The open interval under the threshold that held as many window scores as lay above it."""

    low: float
    threshold: float
    high: float
    """A score past this speaks for the feed, whatever was served before: a pin, for example."""
    trusted_for: int | None = None


@dataclass(frozen=True)
class Censor:
    band: Band | None = None
    count: int = 0
    began: int = 0
    """The seq at which the count last left 0."""
    fired: int | None = None
    """The seq that raised the alarm, while it lasts."""
    loosest: float | None = None
    """The highest threshold since the count left 0."""

    @property
    def firing(self) -> bool:
        return self.fired is not None


def band_under(threshold: float, window: Floats) -> Band:
    """Both ends are open: a tied value at either would outweigh the other side for good."""
    above = int(np.count_nonzero(window > threshold))
    below = window[window < threshold]
    if not above or len(below) <= above:
        return Band(threshold, threshold, threshold)
    low = nth_largest(below, above)
    steady = len(window) >= STEADY_WINDOW
    high = _passed_by_most(window[window > threshold], threshold) if steady else threshold
    return Band(low, threshold, high, trusted_for=TRUSTED_WINDOWS * len(window))


def _passed_by_most(above: Floats, threshold: float) -> float:
    """The highest cut that two thirds of the scores above the threshold still pass."""
    lower = above[above < nth_largest(above, (2 * len(above) - 1) // 3)]
    return float(lower.max(initial=threshold))


def watch_feed(censor: Censor, scores: Scores) -> tuple[Censor, int]:
    """Count until the alarm is raised or ends. Also says how many scores that took."""
    if (band := censor.band) is None:
        return censor, len(scores)
    if censor.firing:
        above = np.flatnonzero(scores.risk > band.threshold)
        return _await_scores_above(censor, above, len(scores))
    count, began = censor.count, censor.began
    loosest = band.threshold if censor.loosest is None else max(censor.loosest, band.threshold)
    places = _telling(band, scores.risk)
    for place, risk in zip(places.tolist(), scores.risk[places].tolist(), strict=True):
        if risk > min(loosest, band.high):
            count = max(count - ABOVE_WEIGHT, 0)
        elif risk < band.threshold:
            if not count:
                began, loosest = int(scores.seq[place]) - 1, band.threshold
            count += 1
            if count == LIMIT:
                return Censor(band, count, began, int(scores.seq[place])), place + 1
    return Censor(band, count, began, loosest=loosest if count else None), len(scores)


def _telling(band: Band, risk: Floats) -> Ints:
    """The places of the scores that are in the band or above it."""
    inside = (risk > band.low) & (risk < band.threshold)
    if band.trusted_for is not None:
        inside[band.trusted_for :] = False
    return np.flatnonzero(inside | (risk > band.threshold))


def _await_scores_above(censor: Censor, places: Ints, total: int) -> tuple[Censor, int]:
    needed = -(-censor.count // ABOVE_WEIGHT)
    if len(places) < needed:
        return replace(censor, count=censor.count - ABOVE_WEIGHT * len(places)), total
    return Censor(), int(places[needed - 1]) + 1
