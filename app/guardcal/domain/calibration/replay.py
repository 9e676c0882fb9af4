"""Rewriting a stream's state after a person has changed its past or its policy.

Each function runs the monitors again over stored scores. The evidence must be loaded afresh.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

import numpy as np

from guardcal.domain.calibration import fallbacks
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.state import MAX_RESTARTS, Restart, State, Stream
from guardcal.domain.monitors import drift
from guardcal.domain.monitors.breach import Breach, watch_flags
from guardcal.domain.monitors.censoring import ABOVE_WEIGHT, LIMIT, Censor
from guardcal.domain.monitors.drift import Drift
from guardcal.domain.policy import mirror
from guardcal.domain.scores import Scores

ReadLive = Callable[[int, int], Scores]
"""Gives the first live scores after a seq, up to a count, and none past the cursor."""

LEAD_IN = 5_000
_BASELINE_CHUNK, _CHUNK = 2_000, 100_000


def adopt(stream: Stream, state: State, read: ReadLive, now: datetime) -> State:
    """Move to the stream's policy."""
    old, new = state.policy, stream.policy
    state = replace(state, policy=new)
    if (old.budget, old.flag) != (new.budget, new.flag):
        state = replace(state, breach=Breach(), breach_after=state.cursor)
    if old.flag != new.flag:
        state = _replay(stream, replace(state, trail=(), censor=Censor()), read, now)
    return state


def recover(
    stream: Stream, blank: State, served: Threshold | None, read: ReadLive, now: datetime
) -> State:
    """Stand in for a state that was not recognised, from the scores and the last record."""
    if served is None:
        return blank
    state = replace(blank, version=served.version)
    if blank.baseline_after:
        accepted = blank.baseline_after
        state = state.restarted(Restart("accepted", accepted, accepted, served.computed_at))
    threshold = served.pin.calibrated_threshold if served.pin else served.threshold
    if threshold is not None and served.flag == stream.policy.flag:
        state = replace(state, trail=(fallbacks.Mark(0, mirror(threshold, served.flag)),))
    if "censored_feed" not in served.alerts:
        return _replay(stream, state, read, now)
    censor = Censor(count=LIMIT, began=state.cursor, fired=state.cursor)
    state = _replay(stream, replace(state, censor=censor), read, now)
    # When the monitors were paused is not known, so they have just read the cut scores too.
    shifts = tuple(s for s in state.drift.shifts if f"{s.quantile}_drift" in served.alerts)
    return replace(state, drift=replace(state.drift, shifts=shifts))


def forget(stream: Stream, state: State, read: ReadLive, now: datetime, first: int) -> State:
    """As if the scores that were removed, of which `first` is the lowest seq, had never come."""
    state = _without_void_mending(state, read, first)
    if _censoring_is_gone(state.censor, read):
        state = replace(state, censor=Censor())
    state = _without_void_acceptance(state, read)
    in_doubt = [r.began for r in state.restarts if r.cause == "drift" and r.seq >= first]
    began = min([state.cursor, *in_doubt, *(shift.began for shift in state.drift.shifts)])
    if not len(read(first - 1, 1)):
        state = replace(state, trail=fallbacks.before(state.trail, first - 1))
    replayed = _replay(stream, state, read, now, began)
    if in_doubt and len(replayed.restarts) < len(state.restarts):
        replayed = replace(replayed, trail=fallbacks.before(state.trail, min(in_doubt)))
    return replayed


def _without_void_mending(state: State, read: ReadLive, first: int) -> State:
    """Go back to holding, if the high scores that ended a censored feed's alert were removed."""
    last = next((r for r in reversed(state.restarts) if r.cause != "drift"), None)
    if not (last and last.cause == "censored_feed" and first <= last.seq and state.trail):
        return state
    held = fallbacks.before(state.trail, last.began)
    if np.count_nonzero(read(last.began, _CHUNK).risk > held[-1].risk) * ABOVE_WEIGHT >= LIMIT:
        return state
    restarts = tuple(restart for restart in state.restarts if restart.seq < last.seq)
    censor = Censor(count=LIMIT, began=last.began, fired=last.began)
    return replace(state, restarts=restarts, trail=held, censor=censor)


def _censoring_is_gone(censor: Censor, read: ReadLive) -> bool:
    """Whether the score that raised the alarm was removed, with most of those that led to it."""
    if censor.fired is None:
        return False
    count = censor.fired - censor.began
    left = read(censor.began - 1, count + 1).seq
    return censor.fired not in left and 2 * int((left < censor.fired).sum()) <= count + 2


def _without_void_acceptance(state: State, read: ReadLive) -> State:
    """Go back to the baseline before, if none of the traffic that a person accepted is left."""
    accepted = [restart for restart in state.restarts if restart.cause == "accepted"]
    if not accepted or (accepted[-1].seq in read(accepted[-1].seq - 1, 1).seq):
        return state
    if (read(state.baseline_after, 1).seq <= state.drift.baseline_end).any():
        return state
    restarts = tuple(restart for restart in state.restarts if restart is not accepted[-1])
    earlier = accepted[-2].seq if len(accepted) > 1 else 0
    return replace(state, restarts=restarts, baseline_after=earlier)


def accept(stream: Stream, state: State, read: ReadLive, now: datetime) -> State:
    """Start a new baseline at the latest alarm. With no alarm, nothing changes."""
    while restart := _latest_alarm(state, now):
        state = replace(
            state.restarted(restart),
            baseline_after=restart.seq,
            drift=Drift(),
            censor=Censor(),
        )
        state = replace(_replay(stream, state, read, now), breach=state.breach)
    return state


def _latest_alarm(state: State, now: datetime) -> Restart | None:
    if (fired := state.censor.fired) is not None:
        return Restart("accepted", fired, fired, now)
    if not state.drift.shifts:
        return None
    shift = max(state.drift.shifts, key=lambda shift: shift.alarm)
    last = state.restarts[-1] if state.restarts else None
    began = min(shift.began for shift in state.drift.shifts)
    # The second quantile's alarm is the same change seen later: the window has restarted already.
    if last and last.seq > max(began, state.baseline_after):
        return Restart("accepted", last.seq, last.seq, last.at)
    return Restart("accepted", shift.alarm, shift.alarm, shift.alarm_at)


def _replay(
    stream: Stream, state: State, read: ReadLive, now: datetime, since: int | None = None
) -> State:
    """Refill the baseline, then skip to a window before `since`: the rest cannot matter now."""
    since = state.cursor if since is None else since
    resume = _back_from(since, state.policy.window_size + LEAD_IN, read)
    watched, breach, after = Drift(), Breach(), state.baseline_after
    settled = max(resume, state.baseline_after)
    restarts = [r for r in state.restarts if r.cause != "drift" or r.seq <= settled]
    while True:
        after = max(after, resume) if watched.frozen else after
        scores = read(after, _CHUNK if watched.frozen else _BASELINE_CHUNK)
        if not len(scores):
            break
        after = int(scores.seq[-1])
        breach = watch_flags(breach, scores[scores.seq > state.breach_after], state.policy.budget)
        watched, changes = drift.watch(watched, _uncensored(state, scores))
        restarts += [
            Restart("drift", c.began, c.alarm, c.alarm_at, _replaced(state, c.alarm))
            for c in changes
            if c.alarm > settled
        ]
    watched = drift.settle(watched, now, stream.tuning.calm)
    restarts = sorted(restarts, key=lambda restart: restart.seq)[-MAX_RESTARTS:]
    changed = [r.began for r in restarts if r.cause == "drift" and r.seq > state.baseline_after]
    ceiling = None
    if watched.shifts and state.trail and changed:
        ceiling = fallbacks.before(state.trail, changed[-1])[-1].risk
    return replace(state, drift=watched, breach=breach, restarts=tuple(restarts), ceiling=ceiling)


def _back_from(seq: int, count: int, read: ReadLive) -> int:
    """A seq with at least half this many live scores up to `seq`. Backfill takes up seqs too."""
    span, needed = count, count // 2
    while span < seq and np.count_nonzero(read(seq - span, needed).seq <= seq) < needed:
        span *= 2
    return seq - span


def _uncensored(state: State, scores: Scores) -> Scores:
    """Without the stretches during which the drift monitors were paused."""
    paused = [(r.began, r.seq) for r in state.restarts if r.cause == "censored_feed"]
    if state.censor.fired is not None:
        paused.append((state.censor.fired, state.cursor))
    seen = np.ones(len(scores), bool)
    for began, ended in paused:
        seen &= (scores.seq <= began) | (scores.seq > ended)
    return scores[seen]


def _replaced(state: State, alarm: int) -> tuple[int, int] | None:
    """What the nearest restart had spared, since this is likely the same one found again."""
    nearest = min(state.restarts, key=lambda restart: abs(restart.seq - alarm), default=None)
    return nearest.replaced if nearest else None
