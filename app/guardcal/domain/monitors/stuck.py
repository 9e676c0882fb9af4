"""Noticing a detector that has failed, and gives most or all requests the same score."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from guardcal.domain.alerts import Facts
from guardcal.domain.monitors.protocol import Context, Moment, Monitor, StreamEvent, cleared
from guardcal.domain.scores import NO_GROUP, Scores, Window
from guardcal.domain.times import from_micros
from guardcal.stats.arrays import Ints
from guardcal.stats.clusters import count_groups
from guardcal.stats.runs import floored_walk, improbable_length, repeated, stickiness

KIND = "stuck"

SHORTEST_RUN = 50
"""More than one person's burst of retries, and fewer than the 80 scores that drift takes."""
FEWEST_GROUPS = 5
"""That must send the value, if the source has so many. A few users must not page anyone."""
RECOVERED_AFTER = 20
"""How far other scores must outnumber the value: a failing detector answers now and then."""

_FEWEST_KNOWN = 100
"""Earlier scores, without which nothing is known of how often a value comes."""
_RARE = 0.05
"""A value with a smaller share is suspect wherever it is the majority; others only in a row."""
_RELAPSE = 3
"""What a rare value takes off the recovery, which so needs three calls in four to succeed."""
_SORTED = 10
"""A request sorted by score has runs too, but none this many times its value's usual count."""
_NEVER = 2**40


@dataclass(frozen=True)
class Streak:
    """The latest scores in the order sent, as far back as one value leads among them.

    While the alert is open, `lead` and `began` are of the recovery instead.
    """

    risk: float | None = None
    share: float = 0.0
    """That value's share of the scores before the streak."""
    lead: float = 0
    began: Moment | None = None
    groups: tuple[int, ...] = ()
    """Up to FEWEST_GROUPS of those that sent it, with NO_GROUP for each score that has none."""
    needed: tuple[int, int] | None = None
    """The lead and the groups that would make it an outage; set once it reaches SHORTEST_RUN."""


class _AsSent:
    """Scores in the order sent. A lot, or those that share a time, was stored shuffled."""

    def __init__(self, scores: Scores) -> None:
        self.scores, self._lot = scores, np.cumsum(np.diff(scores.time, prepend=0) != 0)
        order = np.lexsort((scores.sent, self._lot))
        self.risk, self.group = scores.risk[order], scores.group[order]

    def lot_around(self, place: int) -> tuple[int, int]:
        first, end = np.searchsorted(self._lot, self._lot[place] + np.arange(2)).tolist()
        return first, end

    def before(self, place: int) -> Moment:
        return Moment(int(self.scores.seq[place]) - 1, from_micros(self.scores.time[place]))

    def edge(self, place: int, *, after_lot: bool) -> Moment:
        first, end = self.lot_around(place)
        return Moment.after(self.scores, end - 1) if after_lot else self.before(first)


def advance(streak: Streak, scores: Scores, context: Context) -> tuple[Streak, list[StreamEvent]]:
    sent = _AsSent(scores)
    if raised := context.open.get(KIND):
        return _await_recovery(streak, sent, raised)
    values = {*repeated(sent.risk).tolist(), float(sent.risk[-1]), streak.risk}
    streaks, outages = [Streak()], []
    for value in sorted(value for value in values if value is not None):
        carried = streak if value == streak.risk else None
        for each, start, end, peak in _streaks(value, carried, sent, context):
            if events := _outage(each, peak, start, end, sent):
                outages.append(events)
                break
            streaks += [each] if end == len(scores) else []
    # Those that are already over come first, or they would end the one that is not.
    outages.sort(key=len, reverse=True)
    return max(streaks, key=lambda each: each.lead), [e for events in outages for e in events]


def _streaks(
    value: float, carried: Streak | None, sent: _AsSent, context: Context
) -> Iterator[tuple[Streak, int, int, float]]:
    """Each that is long or unfinished, with its first place, its end and its greatest lead."""
    equal = sent.risk == value
    share = carried.share if carried else _share(value, sent, int(equal.argmax()), context)
    so_far = carried.lead if carried else 0
    lead = floored_walk(so_far, np.where(equal, 1, -1 if share <= _RARE else -so_far - len(equal)))
    edges = np.flatnonzero(np.diff(lead > 0, prepend=False, append=False)).reshape(-1, 2)
    needed = None
    at_an_end = (edges[:, 0] == 0) | (edges[:, 1] == len(lead))
    for start, end in edges[(np.diff(edges)[:, 0] >= SHORTEST_RUN) | at_an_end].tolist():
        streak = carried if carried and not start else _begun(value, share, start, sent)
        groups = _with(streak.groups, sent.group[start:end][equal[start:end]])
        peak = float(lead[start:end].max())
        if streak.needed is None and peak >= SHORTEST_RUN:
            streak = replace(streak, needed=(needed := needed or _needed(streak, sent, context)))
        yield replace(streak, lead=float(lead[end - 1]), groups=groups), start, end, peak


def _share(value: float, sent: _AsSent, place: int, context: Context) -> float:
    known = np.append(context.recent.risk, sent.scores.risk[: sent.lot_around(place)[0]])
    # Where scores often repeat the one before, any value is common once it has come.
    return max(float(np.mean(known == value)), stickiness(known)) if len(known) > 1 else 1.0


def _begun(value: float, share: float, start: int, sent: _AsSent) -> Streak:
    """A request that merely ends with a common value keeps its honest scores of that value."""
    first, end = sent.lot_around(start)
    mostly_honest = share > _RARE and first < start > end - SHORTEST_RUN
    return Streak(value, share, began=sent.edge(start, after_lot=mostly_honest))


def _with(groups: tuple[int, ...], more: Ints) -> tuple[int, ...]:
    both = [*groups, *more.tolist()]
    unnamed = [NO_GROUP] * min(both.count(NO_GROUP), FEWEST_GROUPS)
    return (*sorted(set(both) - {NO_GROUP}), *unnamed)[:FEWEST_GROUPS]


def _needed(streak: Streak, sent: _AsSent, context: Context) -> tuple[int, int]:
    known = max(context.window, context.recent, key=len).then(Window.of(sent.scores))
    known = known[known.seq <= (streak.began.seq if streak.began else 0)]
    if len(known) < _FEWEST_KNOWN or streak.risk is None:
        return _NEVER, 0
    length = min(max(improbable_length(streak.risk, known.risk), SHORTEST_RUN), _NEVER)
    return math.ceil(length), min(FEWEST_GROUPS, count_groups(known.groups))


def _outage(streak: Streak, peak: float, start: int, end: int, sent: _AsSent) -> list[StreamEvent]:
    if not (streak.needed and streak.began) or len(streak.groups) < streak.needed[1]:
        return []
    beside = sent.lot_around(end - 1)[1] - sent.lot_around(start)[0] - (end - start)
    usual = beside * streak.share / max(1 - streak.share, 1e-9)
    if peak < max(streak.needed[0], _SORTED * usual):
        return []
    place = start + int(np.flatnonzero(sent.risk[start:end] == streak.risk).max(initial=0))
    found = sent.edge(place, after_lot=True)
    raised = StreamEvent(
        KIND, "raised", found, streak.began, {"risk": streak.risk, "share": streak.share}
    )
    rest = sent.risk[place + 1 : sent.lot_around(place)[1]]
    return [raised, cleared(KIND, found)] if len(rest) >= RECOVERED_AFTER else [raised]


def _await_recovery(
    streak: Streak, sent: _AsSent, raised: StreamEvent
) -> tuple[Streak, list[StreamEvent]]:
    """The `cleared` event's `began` is where the outage is taken to have ended."""
    share = raised.facts["share"]
    # Half of a common value's usual share of other scores is enough.
    relapse = _RELAPSE if share <= _RARE else (1 - share) / max(2 * share, 1e-9)
    lead = floored_walk(streak.lead, np.where(sent.risk == raised.facts["risk"], -relapse, 1))
    recovered = np.flatnonzero(lead >= RECOVERED_AFTER)
    end, began = int(recovered[0]) if len(recovered) else len(lead) - 1, streak.began
    if len(zeros := np.flatnonzero(lead[: end + 1] == 0)):
        first, last = sent.lot_around(place := int(zeros[-1]))
        began = sent.edge(place, after_lot=place + 1 == last or place - first >= SHORTEST_RUN)
    if not len(recovered):
        return Streak(lead=float(lead[-1]), began=began), []
    found = sent.edge(end, after_lot=True)
    ended = found if share <= _RARE else began or raised.found
    return Streak(), [StreamEvent(KIND, "cleared", found, ended)]


def _facts(streak: Streak, raised: StreamEvent) -> Facts:
    return {"risk": raised.facts["risk"]}


def _since(context: Context) -> int:
    return context.turned.get(KIND, 0)


STUCK = Monitor(KIND, Streak(), advance, _since, ("stuck", "censored"), "critical", _facts)
