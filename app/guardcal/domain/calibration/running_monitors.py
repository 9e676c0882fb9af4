"""Running the monitors over scores: new ones, or stored ones when their sums are lost."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from guardcal.domain.calibration.state import AllSums, State
from guardcal.domain.calibration.window import PastScores, within
from guardcal.domain.monitors import stuck
from guardcal.domain.monitors.cusums import STAGES
from guardcal.domain.monitors.protocol import Context, Doubt, Monitor, StreamEvent
from guardcal.domain.scores import Scores

MEMORY = 30_000
"""Sums that are made again read this many of the latest scores. Older ones have left no trace."""


def visible(scores: Scores, state: State, despite: tuple[Doubt, ...] = ()) -> Scores:
    """The benign scores that a monitor may see."""
    decisions, hidden = state.decisions, scores.attack
    if "late" not in despite:
        hidden = hidden | scores.late
    if (max_age := state.policy.max_age_seconds) is not None:
        # They can be in no window, so what they show is not today's traffic.
        hidden = hidden | (scores.arrived - scores.time > max_age * 1_000_000)
    gaps = (g for g in decisions.gaps if ("censored" if g.risk is None else "stuck") not in despite)
    if hiding := tuple(gaps):
        hidden = hidden | within(scores, hiding)
    if decisions.muted and state.policy.set_aside_groups:
        hidden = hidden | np.isin(scores.group, decisions.muted)
    return scores.without(hidden)


def until_event(
    monitors: Iterable[Monitor[Any]], state: State, scores: Scores, context: Context
) -> tuple[AllSums, int, list[StreamEvent]]:
    """The sums up to the first events, how many of the scores that took, and those events."""
    sums, events = _advance(monitors, state.sums, scores, state, context)
    if not events:
        return sums, len(scores), []
    first = min(event.found.seq for event in events)
    # An outage is found after its first scores, which may well have raised other alarms.
    if outage := [e for e in events if e.kind == stuck.KIND and e.began.seq < first]:
        first, events = (
            min(e.found.seq for e in outage),
            [e for e in events if e.kind == stuck.KIND],
        )
    taken, rest = scores.split(first)
    if len(rest):
        sums, _ = _advance(monitors, state.sums, taken, state, context)
    return sums, len(taken), [event for event in events if event.found.seq == first]


def summed_again(
    monitors: Iterable[Monitor[Any]], state: State, past: PastScores, context: Context
) -> AllSums:
    """From the stored scores. What they show has been decided already, so events are dropped."""
    sums, cursor = dict(state.sums), state.cursor
    latest = cache(lambda: past.last_live(0, cursor, MEMORY))
    for monitor in monitors:
        sums[monitor.name], since = monitor.initial, monitor.since(context)
        if since >= cursor or monitor.live_only:
            continue
        if "late" in monitor.despite:
            parts = [past.between(max(since, cursor - MEMORY), cursor)]
        else:
            skipped = int(latest().seq[0]) - 1 if len(latest()) == MEMORY else 0
            parts = [*_first_scores(state, past, since, skipped), latest()]
        for part in parts:
            sums |= _advance([monitor], sums, part, state, context)[0]
    return sums


def _first_scores(state: State, past: PastScores, after: int, through: int) -> Iterable[Scores]:
    """Enough of them to fill a baseline, which a monitor never forgets."""
    wanted = STAGES[-1]
    while wanted > 0 and after < through and len(part := past.first_live(after, through, MEMORY)):
        after, part = int(part.seq[-1]), visible(part, state)[:wanted]
        wanted -= len(part)
        yield part


def _advance(
    monitors: Iterable[Monitor[Any]], sums: AllSums, scores: Scores, state: State, context: Context
) -> tuple[dict[str, Any], list[StreamEvent]]:
    # Without gaps or backfill, every monitor sees the same.
    alike = not state.decisions.gaps and not scores.late.any()
    everyone = visible(scores, state)
    advanced, events = dict(sums), []
    for monitor in monitors:
        seen, since = (
            everyone if alike else visible(scores, state, monitor.despite),
            monitor.since(context),
        )
        if len(seen) and seen.seq[-1] > since:
            seen = seen if seen.seq[0] > since else seen.split(since)[1]
            advanced[monitor.name], found = monitor.advance(sums[monitor.name], seen, context)
            events += found
    return advanced, events
