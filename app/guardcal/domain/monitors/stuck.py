"""Noticing a detector that has failed, and gives every request the same score."""

import math
from dataclasses import dataclass, replace

import numpy as np

from guardcal.domain.alerts import Facts
from guardcal.domain.monitors.protocol import Context, Event, Moment, Monitor, cleared
from guardcal.domain.scores import NO_GROUP, Scores, Window
from guardcal.domain.times import from_micros
from guardcal.stats.arrays import Floats, Ints
from guardcal.stats.clusters import count_groups

KIND = "stuck"

SHORTEST_RUN = 50
"""More than one person's burst of retries, and fewer than the 80 scores that drift takes."""
FEWEST_GROUPS = 5
"""Or all that the source has. A few users who repeat one message must not page anyone."""

_FEWEST_KNOWN = 100
"""Earlier scores, without which nothing is known of how often a value comes."""
_LOG_ODDS = math.log(1e12)
"""Against a run, far beyond the number of scores, since real ones are not independent."""
_SORTED = 10
"""A request sorted by score has runs too, but none this many times its value's usual count."""
_HABIT = 5
"""A stream that often repeats itself is stuck only after this many times its longest run."""
_RARE = 0.005
"""Leaving out this share of the honest scores near an outage moves no threshold."""
_NEVER = 2**62


@dataclass(frozen=True)
class Needed:
    """What would make a streak an outage."""

    length: int
    groups: int
    rare: bool
    """Whether honest scores so seldom have its value that none need be told from the outage's."""


@dataclass(frozen=True)
class Streak:
    """The latest scores in the order sent, as far back as they are all equal."""

    risk: float | None = None
    length: int = 0
    began: Moment | None = None
    began_surely: Moment | None = None
    """After any request that is mostly honest, and merely ends with this value."""
    groups: tuple[int, ...] = ()
    """Up to FEWEST_GROUPS of their groups, with NO_GROUP for each score that has none."""
    needed: Needed | None = None
    """Set once it reaches SHORTEST_RUN."""


def advance(streak: Streak, scores: Scores, context: Context) -> tuple[Streak, list[Event]]:
    # Scores that share a time were shuffled among themselves, which would hide a run.
    lot = np.cumsum(np.diff(scores.time, prepend=0) != 0)
    order = np.lexsort((scores.sent, lot))
    risk = scores.risk[order]
    if raised := context.open.get(KIND):
        other = np.flatnonzero(risk != raised.facts["risk"])
        return Streak(), [_recovery(raised, scores, lot, int(other[0]))] if len(other) else []
    starts = np.flatnonzero(np.concatenate(([True], risk[1:] != risk[:-1])))
    ends = np.append(starts[1:], len(risk))
    telling = ends - starts >= SHORTEST_RUN
    telling[0] |= risk[0] == streak.risk
    telling[-1] = True
    for start, end in zip(starts[telling].tolist(), ends[telling].tolist(), strict=True):
        (first, first_end), (_, last) = _lot_around(lot, start), _lot_around(lot, end - 1)
        if start or risk[0] != streak.risk:
            began, brief = _before(scores, first), first < start > first_end - SHORTEST_RUN
            surely = Moment.after(scores, first_end - 1) if brief else began
            streak = Streak(float(risk[start]), 0, began, surely)
        streak = _extended(streak, scores.group[order[start:end]])
        if streak.length >= SHORTEST_RUN and streak.needed is None:
            beside = (last - first) - (end - start)
            streak = replace(streak, needed=_needed(streak, beside, scores[:first], context))
        if raised := _outage(streak, Moment.after(scores, last - 1)):
            return Streak(), [raised, cleared(KIND, raised.found)] if end < last else [raised]
    return streak, []


def _lot_around(lot: Ints, place: int) -> tuple[int, int]:
    """Where the scores that share this one's time start and end."""
    first, end = np.searchsorted(lot, [lot[place], lot[place] + 1]).tolist()
    return first, end


def _before(scores: Scores, place: int) -> Moment:
    return Moment(int(scores.seq[place]) - 1, from_micros(scores.time[place]))


def _extended(streak: Streak, group: Ints) -> Streak:
    groups = [*streak.groups, *group.tolist()]
    named, unnamed = set(groups) - {NO_GROUP}, groups.count(NO_GROUP)
    kept = (*sorted(named), *[NO_GROUP] * min(unnamed, FEWEST_GROUPS))[:FEWEST_GROUPS]
    return replace(streak, length=streak.length + len(group), groups=kept)


def _needed(streak: Streak, beside: int, earlier: Scores, context: Context) -> Needed:
    """`beside` other scores share a time with the streak's.

    If m of n known scores had other values, a run of L has a chance of about (n / (n + L))^m.
    That allows for m being a sample, so the zeros of a binary detector are never an outage.
    """
    known = max(context.window, context.recent, key=len).then(Window.of(earlier))
    known = known[known.seq <= (streak.began.seq if streak.began else 0)]
    n, others = len(known), int(np.count_nonzero(known.risk != streak.risk))
    if n < _FEWEST_KNOWN or not others:
        return Needed(_NEVER, 0, rare=False)
    improbable = n * math.expm1(_LOG_ODDS / others)
    if_sorted = _SORTED * beside * (n - others + 1) / others
    length = min(math.ceil(max(improbable, if_sorted, _HABIT * _longest_habit(known.risk))), _NEVER)
    groups = min(FEWEST_GROUPS, count_groups(known.groups))
    return Needed(length, groups, rare=n - others <= _RARE * n)


def _longest_habit(risk: Floats) -> int:
    """The longest run that its value's share does not explain, as a slow sensor gives."""
    starts = np.flatnonzero(np.diff(risk, prepend=np.nan) != 0)
    lengths = np.diff(starts, append=len(risk))
    _, value = np.unique(risk[starts], return_inverse=True)
    share = np.bincount(value, lengths)[value] / len(risk)
    return int(lengths[lengths * np.log(share) < -_LOG_ODDS].max(initial=0))


def _outage(streak: Streak, found: Moment) -> Event | None:
    needed = streak.needed
    if not needed or streak.length < needed.length or len(streak.groups) < needed.groups:
        return None
    began = streak.began if needed.rare else streak.began_surely
    return Event(KIND, "raised", found, began or found, {"risk": streak.risk, "rare": needed.rare})


def _recovery(raised: Event, scores: Scores, lot: Ints, place: int) -> Event:
    """Found at the first other value. Its `began` is where the outage is taken to have ended."""
    first, end = _lot_around(lot, place)
    found = Moment.after(scores, end - 1)
    covers_lot = raised.facts["rare"] or place - first >= SHORTEST_RUN
    return Event(KIND, "cleared", found, found if covers_lot else _before(scores, first))


def _facts(streak: Streak, raised: Event) -> Facts:
    return {"risk": raised.facts["risk"]}


def _since(context: Context) -> int:
    return context.turned.get(KIND, 0)


STUCK = Monitor(KIND, Streak(), advance, _since, ("stuck", "censored"), "critical", _facts)
