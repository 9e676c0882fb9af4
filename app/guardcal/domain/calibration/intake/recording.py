"""Writing events and certified thresholds into a stream's state."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from guardcal.domain.calibration import fallbacks
from guardcal.domain.calibration.choosing.certification import basis_of, certify
from guardcal.domain.calibration.choosing.choice import Choice, chance_of_flags
from guardcal.domain.calibration.decisions import Decisions, Entry
from guardcal.domain.calibration.fallbacks import Fallback, Fallbacks
from guardcal.domain.calibration.range_learning import highest_level
from guardcal.domain.calibration.state import State
from guardcal.domain.calibration.window import Evidence
from guardcal.domain.monitors import censoring
from guardcal.domain.monitors.protocol import Moment, StreamEvent, cleared
from guardcal.domain.policy import MAIN
from guardcal.domain.scores import Window
from guardcal.domain.times import to_micros

SPOILS_FALLBACKS = {("change", "noted"), (censoring.KIND, "raised")}
"""The thresholds that were certified since these began had already started to move."""
_EXCESS = 1e-6
"""A p-value. Honest traffic that is clustered gets near it, and then only holds an older one."""


def with_event(state: State, event: StreamEvent, window: Window) -> State:
    good, entry = fallbacks.before(state.fallbacks, event.began.seq), Entry(event)
    if event.facts.get("direction") == "up":
        good = _before_any_excess(good, window.without_groups(state.decisions.muted), state)
    if event.verb == "raised" or event.kind == "change":
        entry = Entry(event, _last_plausible(good, state))
    if event.kind == "change" and len(window):
        first = state.published.span[0] if state.published else event.found.seq
        entry = replace(entry, window=(min(first, int(window.seq.min())), event.found.seq))
    kept = good if (event.kind, event.verb) in SPOILS_FALLBACKS else state.fallbacks
    return replace(state, journal=state.journal.then(entry), fallbacks=kept)


def _last_plausible(good: Fallbacks, state: State) -> Fallback | None:
    """A small window's threshold can be lifted by a flood's first few scores, before any sign.

    It then lies past nearly all that is normal, where only a very small budget would put it.
    """
    level = highest_level(state)
    top = level.cuts[-1] if level and state.policy.budget > 2 * level.tail_rates[-1] else np.inf
    plausible = [each for each in good if each.risks.get(MAIN, top) <= top] or good
    return plausible[-1] if plausible else None


def _before_any_excess(good: Fallbacks, window: Window, state: State) -> Fallbacks:
    """Without the thresholds that a rise had loosened before the alarm's estimate of its start.

    A flood in bursts passes for clustering at first. It shows as far too many scores past an
    earlier threshold, and began where that is plainest.
    """
    after, chances = state.decisions.window_after, {len(good): _EXCESS}
    known = window[window.seq <= good[-1].seq] if good else window
    for count, fallback in enumerate(good[:-1], 1):
        if fallback.seq > after and MAIN in fallback.risks:
            later = known.risk[known.seq > fallback.seq]
            chances[count] = chance_of_flags(later, fallback.risks[MAIN], state.policy.budget)
    return good[: min(chances, key=chances.__getitem__)]


def with_fallback(state: State, choice: Choice) -> State:
    choices = {MAIN: choice, **choice.parts}
    certified = {
        name: each.risk
        for name, each in choices.items()
        if each.status == "certified" and each.risk is not None
    }
    if not certified:
        return state
    last = state.fallbacks[-1].risks if state.fallbacks else {}
    carried = {name: last[name] for name in choices if name in last and name not in certified}
    new = Fallback(state.cursor, carried | certified, tuple(carried))
    return replace(
        state, fallbacks=fallbacks.added(state.fallbacks, new, state.decisions.window_after)
    )


def calmed(state: State, now: datetime, calm: timedelta) -> list[StreamEvent]:
    """The end of each drift that has been calm for long enough."""
    here, calm_since = Moment(state.cursor, now), state.decisions.calm_since
    return [cleared(kind, here) for kind, since in calm_since.items() if since + calm <= now]


def settled(was: Decisions, state: State, evidence: Evidence) -> StreamEvent | None:
    """With the last drift go the scores that loosened the threshold past its ceiling.

    A flood in the tail alone ends as a falling p99, which has not restarted the window.
    """
    if not was.ceiling or state.decisions.shifts or censoring.KIND in was.open:
        return None
    calm_since, policy = max(was.calm_since.values()), state.policy
    unusual = evidence.live.seq[evidence.live.time <= to_micros(calm_since)]
    risk = certify(
        basis_of(evidence.window, policy, evidence.bounds.muted), policy.budget, policy.confidence
    ).risk
    if not len(unusual) or (risk is not None and risk <= was.ceiling.risks.get(MAIN, np.inf)):
        return None
    found = Moment(state.cursor, calm_since)
    return StreamEvent("settled", "noted", found, found, {"start": int(unusual.max())})
