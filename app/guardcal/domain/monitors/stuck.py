"""Noticing a detector that has failed, and gives every request the same score."""

import math
from dataclasses import dataclass, replace

import numpy as np

from guardcal.domain.monitors.protocol import Context, Event, Moment, Monitor, cleared
from guardcal.domain.scores import NO_GROUP, Scores, Window
from guardcal.domain.times import from_micros
from guardcal.stats.arrays import Ints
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
_NEVER = 2**62


@dataclass(frozen=True)
class Streak:
    """The latest scores in the order sent, as far back as they are all equal."""

    risk: float | None = None
    length: int = 0
    began: Moment | None = None
    groups: tuple[int, ...] = ()
    """Up to FEWEST_GROUPS of their groups, with NO_GROUP for each score that has none."""
    needed: tuple[int, int] | None = None
    """The length and groups that would make it an outage; set once it reaches SHORTEST_RUN."""


def advance(streak: Streak, scores: Scores, context: Context) -> tuple[Streak, list[Event]]:
    if raised := context.open.get(KIND):
        other = np.flatnonzero(scores.risk != raised.facts["risk"])
        return Streak(), [cleared(KIND, _end_of_shuffle(scores, other[0]))] if len(other) else []
    # Scores that share a time were shuffled among themselves, which would hide a run.
    same_time = np.cumsum(np.diff(scores.time, prepend=0) != 0)
    order = np.lexsort((scores.sent, same_time))
    risk = scores.risk[order]
    starts = np.flatnonzero(np.concatenate(([True], risk[1:] != risk[:-1])))
    ends = np.append(starts[1:], len(risk))
    telling = ends - starts >= SHORTEST_RUN
    telling[[0, -1]] = True
    for start, end in zip(starts[telling].tolist(), ends[telling].tolist(), strict=True):
        first, last = np.searchsorted(same_time, [same_time[start], same_time[end - 1] + 1])
        if start or risk[0] != streak.risk:
            began = Moment(int(scores.seq[first]) - 1, from_micros(scores.time[first]))
            streak = Streak(float(risk[start]), began=began)
        streak = _extended(streak, scores.group[order[start:end]])
        if streak.length >= SHORTEST_RUN and streak.needed is None:
            beside = int(last - first) - (end - start)
            streak = replace(streak, needed=_needed(streak, beside, scores[:first], context))
        if streak.began and streak.needed and _reaches(streak, *streak.needed):
            found = Moment.after(scores, int(last) - 1)
            events = [Event(KIND, "raised", found, streak.began, {"risk": streak.risk})]
            return Streak(), events + ([cleared(KIND, found)] if end < last else [])
    return streak, []


def _reaches(streak: Streak, length: int, groups: int) -> bool:
    return streak.length >= length and len(streak.groups) >= groups


def _extended(streak: Streak, group: Ints) -> Streak:
    named = {*streak.groups, *np.unique(group)[: FEWEST_GROUPS + 1].tolist()} - {NO_GROUP}
    unnamed = streak.groups.count(NO_GROUP) + int(np.count_nonzero(group == NO_GROUP))
    groups = (*sorted(named), *[NO_GROUP] * min(unnamed, FEWEST_GROUPS))[:FEWEST_GROUPS]
    return replace(streak, length=streak.length + len(group), groups=groups)


def _needed(streak: Streak, beside: int, earlier: Scores, context: Context) -> tuple[int, int]:
    """`beside` other scores share a time with the streak's.

    If m of n known scores had other values, a run of L has a chance of about (n / (n + L))^m.
    That allows for m being a sample, so the zeros of a binary detector are never an outage.
    """
    known = max(context.window, context.recent, key=len).then(Window.of(earlier))
    known = known[known.seq <= (streak.began.seq if streak.began else 0)]
    n, others = len(known), int(np.count_nonzero(known.risk != streak.risk))
    if n < _FEWEST_KNOWN or not others:
        return _NEVER, 0
    improbable = n * math.expm1(_LOG_ODDS / others)
    if_sorted = _SORTED * beside * (n - others + 1) / others
    length = min(math.ceil(max(improbable, if_sorted)), _NEVER)
    return length, min(FEWEST_GROUPS, count_groups(known.groups))


def _end_of_shuffle(scores: Scores, place: int) -> Moment:
    """The last of the scores that share this one's time, among which the outage ended."""
    later = np.flatnonzero(scores.time[place:] != scores.time[place])
    return Moment.after(scores, place + later[0] - 1 if len(later) else -1)


def _since(context: Context) -> int:
    return context.turned.get(KIND, 0)


STUCK = Monitor(KIND, Streak(), advance, _since, ("stuck", "censored"), "critical")
