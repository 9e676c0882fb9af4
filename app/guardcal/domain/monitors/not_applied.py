"""Noticing a guardrail that keeps comparing its scores with a value that is not being served.

Each such value earns credit for every minute in which it arrives, and loses more for every
minute in which it does not. So one stuck replica adds up, and replicas that start on their
fallback now and then do not.
"""

import math
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from guardcal.domain.alerts import Facts
from guardcal.domain.monitors.protocol import Context, Moment, Monitor, StreamEvent, cleared
from guardcal.domain.scores import Scores
from guardcal.domain.times import MINUTE_MICROS, from_micros, to_micros
from guardcal.stats.arrays import Floats

KIND = "not_applied"

_LAG = MINUTE_MICROS
"""A threshold counts as served for this long afterwards: two of the client's refreshes."""
_FLOAT32 = np.finfo(np.float32)
_STEPS = 3
"""Of a float32. `threshold_inclusive` is up to 1.5 away, and printing it adds another half."""
_ENOUGH = 15
"""Minutes of credit. A deployment, or a short outage of the service, is over sooner."""
_MISS = 2
"""What a minute's absence costs, so a value must arrive in over two minutes of three."""
_LONGEST_SILENCE = 10
"""Minutes. Reports that are further apart say nothing of the time between them."""
_LONGEST_MISS = 3
"""Minutes that one absence can cost a stuck value, so that a lull does not end the alert."""
_FADE = 0.8
"""For each minute with scores, so that the share is mostly of the last five."""
_MOST_SERVED, _MOST_SUSPECTS = 24, 16
"""Twice the thresholds that `_LAG` holds at one every 5 s; more than a fleet has fallbacks."""


@dataclass(frozen=True)
class Suspect:
    """A value that was applied while it was not being served."""

    risk: float | None
    """None if the guardrail flagged nothing, since JSON has no inf."""
    since: int
    last_minute: int
    credit: int = 0
    stuck: bool = False
    """From when it has enough credit until it has none."""
    alone: bool = False
    """Whether no other score has arrived since it last did."""
    count: float = 0
    total: float = 0
    """Its scores and all scores, both fading."""

    @property
    def applied(self) -> float:
        return math.inf if self.risk is None else self.risk

    @property
    def share(self) -> float:
        return self.count / self.total


@dataclass(frozen=True)
class Applying:
    minute: int = 0
    """Of the latest arrival that was taken in, counted from 1970."""
    served: tuple[tuple[float, int], ...] = ()
    """The latest thresholds, each with when it last met a score."""
    suspects: tuple[Suspect, ...] = ()


def advance(sums: Applying, scores: Scores, context: Context) -> tuple[Applying, list[StreamEvent]]:
    raised = context.open.get(KIND)
    if not raised and not sums.suspects and np.isnan(scores.applied).all():
        return sums, []
    # The clocks of the service's replicas may differ a little.
    minutes = np.maximum.accumulate(np.maximum(scores.arrived // MINUTE_MICROS, sums.minute))
    if raised and not sums.minute:
        sums = _resumed(raised.facts, int(minutes[0]))
    served = _lately_served(sums, scores, context.threshold)
    unserved = _unserved(scores.applied, [risk for risk, _ in served])
    starts = np.flatnonzero(np.diff(minutes, prepend=-1)).tolist()
    for start, end in zip(starts, [*starts[1:], len(scores)], strict=True):
        sums = _at_minute(sums, int(minutes[start]))
        sums = _with_arrivals(sums, unserved[start:end], int(scores.arrived[start]))
    here, events = Moment(int(scores.seq[-1]), from_micros(scores.arrived[-1])), []
    worst = _worst(sums)
    if worst and not raised:
        events.append(StreamEvent(KIND, "raised", here, here, _described(worst)))
    elif raised and not worst:
        events.append(cleared(KIND, here))
    return replace(sums, served=served), events


def _resumed(facts: Facts, minute: int) -> Applying:
    """The sums were lost while the alert was open, which is no reason to resolve it."""
    since = to_micros(datetime.fromisoformat(facts["since"]))
    suspect = Suspect(facts["risk"], since, minute, _ENOUGH, stuck=True)
    return Applying(minute, suspects=(suspect,))


def _lately_served(
    sums: Applying, scores: Scores, threshold: float | None
) -> tuple[tuple[float, int], ...]:
    if threshold is None:
        return ()
    oldest = scores.arrived[0] - _LAG
    earlier = [(risk, at) for risk, at in sums.served if at >= oldest and risk != threshold]
    return (*earlier, (threshold, int(scores.arrived[-1])))[-_MOST_SERVED:]


def _unserved(applied: Floats, served: list[float]) -> Floats:
    """NaN in place of each value that was served. If nothing is, no value is wrong."""
    right = np.full(len(applied), not served)
    for risk in served:
        step = max(abs(risk) * float(_FLOAT32.eps), float(_FLOAT32.smallest_subnormal))
        right |= (applied >= risk - _STEPS * step) & (applied <= risk + _STEPS * step)
    return np.where(right, np.nan, applied)


def _at_minute(sums: Applying, minute: int) -> Applying:
    """Charge each suspect for its absence, and drop those that cannot pay."""
    if minute == sums.minute:
        return sums
    passed, kept = minute - sums.minute, []
    for each in sums.suspects:
        was_there = each.last_minute == sums.minute
        if each.stuck:
            missed = 0 if was_there else min(passed, _LONGEST_MISS)
        elif passed > _LONGEST_SILENCE:
            continue
        else:
            missed = 0 if each.alone else passed - was_there
        if (credit := each.credit - _MISS * missed) >= 0:
            count, total = each.count * _FADE, each.total * _FADE
            kept.append(replace(each, credit=credit, count=count, total=total))
    return Applying(minute, suspects=tuple(kept))


def _with_arrivals(sums: Applying, unserved: Floats, arrived: int) -> Applying:
    """Scores of one minute. New values get only free places, so they push no suspect out."""
    values, counts = np.unique(unserved[~np.isnan(unserved)], return_counts=True)
    known = {each.applied for each in sums.suspects}
    commonest = values[np.argsort(-counts)[:_MOST_SUSPECTS]].tolist()
    new = (
        Suspect(None if value == math.inf else value, arrived, sums.minute)
        for value in commonest
        if value not in known
    )
    suspects = (*sums.suspects, *new)[:_MOST_SUSPECTS]
    return replace(sums, suspects=tuple(_credited(s, unserved, sums.minute) for s in suspects))


def _credited(suspect: Suspect, unserved: Floats, minute: int) -> Suspect:
    own = unserved == suspect.applied
    count, total = suspect.count + int(own.sum()), suspect.total + len(own)
    if own.any() and minute > suspect.last_minute:
        # Between two of its reports, with nothing else between them, it was presumably in force.
        earned = minute - suspect.last_minute if suspect.alone and own[0] else 1
        # Staying stuck is easier than becoming so, or a replica on the border would flap.
        credit = min(suspect.credit + earned * (_MISS if suspect.stuck else 1), _ENOUGH)
        stuck = suspect.stuck or credit == _ENOUGH
        suspect = replace(suspect, last_minute=minute, credit=credit, stuck=stuck)
    return replace(suspect, alone=bool(own[-1]), count=count, total=total)


def _worst(sums: Applying) -> Suspect | None:
    stuck = (each for each in sums.suspects if each.stuck)
    return max(stuck, key=lambda each: each.share, default=None)


def _described(suspect: Suspect) -> Facts:
    since = from_micros(suspect.since).isoformat()
    return {"risk": suspect.risk, "since": since, "share": suspect.share}


def _facts(sums: Applying, raised: StreamEvent) -> Facts:
    return _described(worst) if (worst := _worst(sums)) else raised.facts


# Backfill stays hidden: an import rightly reports the thresholds of its own time.
NOT_APPLIED = Monitor(
    KIND, Applying(), advance, despite=("stuck", "censored"), facts=_facts, live_only=True
)
