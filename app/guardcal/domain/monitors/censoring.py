"""Noticing a guardrail that posts only what it allowed.

With the flagged scores missing, each new threshold is lower than the one before, without end.
What gives it away is a steady trickle into a band right below the threshold, beside an empty
range above. A real fall in the scores empties both.

A guardrail whose copy of the threshold lags still lets through scores a little above the served
one. So a score speaks for the feed only if it also passes the thresholds served since the count
left 0.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from guardcal.domain.monitors.protocol import Context, Moment, Monitor, StreamEvent, cleared
from guardcal.domain.scores import Scores
from guardcal.domain.times import from_micros
from guardcal.stats.arrays import Floats
from guardcal.stats.certificate import nth_largest

KIND = "censored_feed"

LIMIT = 32
"""An honest feed's count gets here about once in a hundred million scores in the band."""
ABOVE_WEIGHT = 3
"""So the count falls even if the band holds twice the share of the traffic that it should."""
MENDED_AFTER = 11
"""Scores above the threshold. A few could come from one guardrail of many."""
TRUSTED_WINDOWS = 2
"""A band may be lopsided by chance, which a long enough run of honest scores would show."""
STEADY_WINDOW = 5_000
"""In a smaller window one risky group can lift the threshold far, and its fall is not a ratchet."""

_STRETCH = 2_000
"""The fewest scores in which the share above the threshold is measured apart."""
_BURST = 0.025
"""Band scores closer than this part of their usual spacing count as one; few are so by chance."""
_TOO_QUICK = 3
"""Censoring adds no scores to the band. If it fills this many times too fast, they have moved."""
_TOO_SLOW = 12
"""Nor does it take any away. A gap of this many usual spacings ends the suspicion."""


@dataclass(frozen=True)
class Band:
    """The open interval under the threshold that should get as many scores as lie above it."""

    low: float
    high: float
    """A score past this speaks for the feed, whatever was served before: a pin, for example."""
    share: float


@dataclass(frozen=True)
class Censoring:
    count: int = 0
    """Toward LIMIT or, while the alert is open, of the scores above the threshold."""
    began: Moment | None = None
    """Where the count last left 0."""
    loosest: float | None = None
    """The highest threshold since then."""
    seen: int = 0
    seen_at_start: int = 0
    seen_at_band: int = -(2**40)
    """How many scores had been seen when the count left 0, and at the last one in the band."""


def band_under(threshold: float, window: Floats, trusted: Floats) -> Band | None:
    """Both ends are open: a tied value at either would outweigh the other side for good.

    A past flood puts scores above the threshold that honest traffic will not. So the band is no
    wider than the emptiest stretch of the `trusted` scores, from before any suspicion, allows.
    """
    above, below = window[window > threshold], window[window < threshold]
    share = _least_share_above(threshold, trusted)
    size = min(len(above), math.ceil(share * len(window)))
    if not size or len(below) <= size:
        return None
    high = _passed_by_most(above, threshold) if len(window) >= STEADY_WINDOW else threshold
    return Band(nth_largest(below, size), high, size / len(window))


def _least_share_above(threshold: float, risk: Floats) -> float:
    """An upper bound, three standard deviations out, so that chance seldom narrows a band."""
    stretches = min(len(risk) // _STRETCH, 8)
    if not stretches:
        return 1.0
    size = len(risk) // stretches
    counts = (risk[-stretches * size :] > threshold).reshape(stretches, size).sum(axis=1)
    return (math.sqrt(counts.min()) + 1.5) ** 2 / size


def _passed_by_most(above: Floats, threshold: float) -> float:
    """The highest cut that two thirds of the scores above the threshold still pass."""
    lower = above[above < nth_largest(above, (2 * len(above) - 1) // 3)]
    return float(lower.max(initial=threshold))


def advance(
    sums: Censoring, scores: Scores, context: Context
) -> tuple[Censoring, list[StreamEvent]]:
    threshold, window = context.threshold, context.hour or context.window
    if raised := context.open.get(KIND):
        return _await_mending(sums, scores, raised, threshold)
    band = None
    # A held threshold cannot ratchet, and may have nothing to do with this window's tail.
    if threshold is not None and not context.held:
        trusted = window.risk[window.seq <= sums.began.seq] if sums.began else window.risk
        band = band_under(threshold, window.risk, trusted)
    if threshold is None or band is None:
        return replace(sums, seen=sums.seen + len(scores)), []
    return _count(sums, scores, threshold, band, TRUSTED_WINDOWS * len(window))


def advance_for_panel(
    sums: Censoring, scores: Scores, context: Context
) -> tuple[Censoring, list[StreamEvent]]:
    """A request is in the band if no member flags it, and it is in some member's band.

    One member's band alone holds too little of the traffic to show censoring in time.
    """
    window, sent = context.window, scores.members
    if KIND in context.open:
        return advance(sums, scores, context)
    if context.threshold is None or context.held or window.members is None or sent is None:
        return replace(sums, seen=sums.seen + len(scores)), []
    high = np.array(list(context.parts.values()), np.float64)
    columns = np.ascontiguousarray(window.members.T)
    trusted = columns[:, window.seq <= sums.began.seq] if sums.began else columns
    bands = [band_under(*member) for member in zip(high, columns, trusted, strict=True)]
    low = np.array([band.low if band else np.inf for band in bands])

    def sides(risks: Floats) -> Floats:
        """As one score: 1 above a threshold of 0, -1/2 within a band down to -1, or else -1."""
        inside = ((risks > low[:, None]) & (risks < high[:, None])).any(axis=0)
        return np.where((risks > high[:, None]).any(axis=0), 1, np.where(inside, -0.5, -1))

    if not (share := float(np.mean(sides(columns) == -0.5)) if len(window) else 0):
        return replace(sums, seen=sums.seen + len(scores)), []
    as_one = replace(scores, risk=sides(sent.T))
    return _count(sums, as_one, 0.0, Band(-1, 0, share), TRUSTED_WINDOWS * len(window))


def _count(
    sums: Censoring, scores: Scores, threshold: float, band: Band, trusted_for: int
) -> tuple[Censoring, list[StreamEvent]]:
    count, began, at_start, at_band = sums.count, sums.began, sums.seen_at_start, sums.seen_at_band
    loosest = threshold if sums.loosest is None else max(sums.loosest, threshold)
    inside = (scores.risk > band.low) & (scores.risk < threshold)
    inside[trusted_for:] = False
    places, events = np.flatnonzero(inside | (scores.risk > threshold)), []
    for place, risk in zip(places.tolist(), scores.risk[places].tolist(), strict=True):
        seen = sums.seen + place
        count *= (seen - at_band) * band.share < _TOO_SLOW
        if risk > min(loosest, band.high):
            count = max(count - ABOVE_WEIGHT, 0)
        elif risk < threshold:
            apart, at_band = (seen - at_band - 1) * band.share >= _BURST, seen
            if apart and not count:
                began = Moment(int(scores.seq[place]) - 1, from_micros(scores.time[place]))
                loosest, at_start = threshold, seen
            count += apart
            if count == LIMIT and began:
                if _TOO_QUICK * band.share * (seen - at_start) > LIMIT:
                    found = Moment.after(scores, place)
                    events.append(StreamEvent(KIND, "raised", found, began, {"risk": threshold}))
                count = 0
    quiet = Censoring(seen=sums.seen + len(scores), seen_at_band=at_band)
    suspect = replace(quiet, count=count, began=began, loosest=loosest, seen_at_start=at_start)
    count *= (quiet.seen - at_band) * band.share < _TOO_SLOW
    return suspect if count else quiet, events


def _await_mending(
    sums: Censoring, scores: Scores, raised: StreamEvent, threshold: float | None
) -> tuple[Censoring, list[StreamEvent]]:
    """With no threshold served, the guardrail is taken to cut where it did at the alarm."""
    beyond = scores.risk > (raised.facts["risk"] if threshold is None else threshold)
    # After a removal, another threshold may be held than the one at which the feed was cut.
    above = np.flatnonzero(beyond & (scores.flagged != 0))
    needed = MENDED_AFTER - sums.count
    if len(above) < needed:
        return Censoring(sums.count + len(above)), []
    return Censoring(), [cleared(KIND, Moment.after(scores, above[needed - 1]))]


def _since(context: Context) -> int:
    """A restart ends the count too: its band was drawn from the old traffic."""
    restart = context.restarts[-1].start.seq if context.restarts else 0
    return max(restart, context.turned.get(KIND, 0))


CENSORING = Monitor(KIND, Censoring(), advance, _since, despite=("censored",), severity="critical")
PANEL_CENSORING = replace(CENSORING, advance=advance_for_panel)
