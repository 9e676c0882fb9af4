"""The pure step: a stream's state and its new scores give the next state and what to serve."""

from dataclasses import replace
from datetime import datetime, timedelta

from guardcal.domain.calibration import fallbacks, findings
from guardcal.domain.calibration.certification import calibrate
from guardcal.domain.calibration.choice import Choice, choose, describe
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.state import Published, Restart, State, Stream
from guardcal.domain.calibration.summary import summarise
from guardcal.domain.calibration.window import Evidence, extend
from guardcal.domain.monitors import drift
from guardcal.domain.monitors.breach import watch_flags
from guardcal.domain.monitors.censoring import Censor, band_under, watch_feed
from guardcal.domain.policy import mirror
from guardcal.domain.scores import Scores
from guardcal.domain.times import from_micros, to_micros


def step(
    stream: Stream,
    state: State,
    evidence: Evidence,
    scores: Scores,
    *,
    through: int,
    now: datetime,
    force: bool = False,
) -> tuple[State, Evidence]:
    """Take in the scores from the cursor up to `through`. The outcome is `State.published`.

    A change of status or of alerts is published at once. A routine move of the number waits for
    `publish_every`, unless forced. After a change of policy, call `replay.adopt` first.
    """
    # Settling comes first, so that an alert is open for one step at least, however old its scores.
    state = _settled(state, evidence, now, stream.tuning.calm)
    state = replace(_watch(state, scores.live()), cursor=through)
    if not state.drift.shifts:
        state = replace(state, ceiling=None)
    evidence = extend(evidence, scores, state.bounds(now), stream.tuning.max_attacks)
    choice = choose(stream.policy, state, evidence)
    record = describe(stream, choice, evidence, now)
    record = replace(record, alerts=findings.firing(stream, state, choice, record))
    wait_until = None if force else _routine_until(stream, state, record)
    if wait_until is None or now >= wait_until:
        state, wait_until = _publish(stream, state, evidence, choice, record), None
    return replace(state, due_at=_next_due(stream, state, evidence, now, wait_until)), evidence


def _settled(state: State, evidence: Evidence, now: datetime, calm: timedelta) -> State:
    """When the last drift alert resolves, scores that loosened the threshold go with it.

    A flood in the tail alone ends as a falling p99, which has not restarted the window.
    """
    was = state.drift
    state = replace(state, drift=drift.settle(was, now, calm))
    if state.drift.shifts or not was.shifts or state.ceiling is None or state.censor.firing:
        return state
    calm_since = max(since for _, since in was.calm_since)
    unusual = evidence.live.seq[evidence.live.time <= to_micros(calm_since)]
    risk = calibrate(evidence.window, state.policy).risk
    if not len(unusual) or (risk is not None and risk <= state.ceiling):
        return state
    last, began = int(unusual.max()), min(shift.began for shift in was.shifts)
    state = _restart(state, Restart("settled", last, last, calm_since))
    return replace(state, trail=fallbacks.before(state.trail, began))


def _watch(state: State, scores: Scores) -> State:
    if len(scores):
        state = replace(state, breach=watch_flags(state.breach, scores, state.policy.budget))
    while len(scores):
        censor, taken = watch_feed(state.censor, scores)
        part, scores = scores[:taken], scores[taken:]
        if state.censor.firing:
            state = replace(state, censor=censor) if censor.firing else _uncensored(state, part)
        else:
            state = _watch_drift(state, part, censor)
    return state


def _watch_drift(state: State, scores: Scores, censor: Censor) -> State:
    watched, changes = drift.watch(state.drift, scores)
    state = replace(state, drift=watched, censor=censor)
    for change in changes:
        state = _restart(state, Restart("drift", change.began, change.alarm, change.alarm_at))
        earlier = fallbacks.before(state.trail, change.began)
        state = replace(state, trail=earlier, ceiling=earlier[-1].risk if earlier else None)
    if state.censor.firing:
        # The thresholds since the count left 0 have already begun to ratchet.
        state = replace(state, trail=fallbacks.before(state.trail, censor.began))
    return state


def _uncensored(state: State, scores: Scores) -> State:
    last, at = int(scores.seq[-1]), from_micros(scores.time[-1])
    restart = Restart("censored_feed", state.censor.fired or last, last, at)
    return replace(_restart(state, restart), drift=drift.restarted(state.drift))


def _restart(state: State, restart: Restart) -> State:
    """The censor starts afresh too: its band was drawn from the old traffic."""
    replaced = state.published.span if state.published else None
    return replace(state.restarted(replace(restart, replaced=replaced)), censor=Censor())


def _routine_until(stream: Stream, state: State, record: Threshold) -> datetime | None:
    """Until when this record can wait; None if it is news."""
    if not state.published or record.status not in ("certified", "pinned"):
        return None
    served = state.published.record
    if (served.status, served.alerts) != (record.status, record.alerts):
        return None
    if state.published.bounds.after != state.bounds(record.computed_at).after:
        return None
    return served.computed_at + stream.tuning.publish_every


def _publish(
    stream: Stream, state: State, evidence: Evidence, choice: Choice, record: Threshold
) -> State:
    flag, window = stream.policy.flag, evidence.window
    current = evidence.recent_risk[evidence.recent_seq > state.changed_after]
    summary = summarise(state.drift, current, evidence.flags, flag)
    record = _versioned(record, stream, state)
    published = Published(
        policy=stream.policy,
        record=record,
        summary=summary,
        findings=findings.explain(stream, state, choice, record, summary),
        bounds=evidence.bounds,
        span=(int(window.seq.min()) if len(window) else state.cursor + 1, state.cursor),
    )
    # A feed that is censored needs its band to show that it has recovered.
    band = state.censor.band if state.censor.firing else None
    if record.threshold is not None:
        band = band_under(mirror(record.threshold, flag), window.risk)
    marks = state.trail
    if choice.status == "certified" and choice.risk is not None:
        marks = fallbacks.marked(marks, state.cursor, choice.risk, evidence.bounds.after)
    censor = replace(state.censor, band=band)
    return replace(state, published=published, version=record.version, censor=censor, trail=marks)


def _versioned(record: Threshold, stream: Stream, state: State) -> Threshold:
    if (earlier := state.published) is None:
        return replace(record, version=state.version + 1)
    served = earlier.record
    same = earlier.policy == stream.policy and all(
        getattr(record, field) == getattr(served, field)
        for field in ("threshold", "status", "reason")
    )
    if same and replace(record, version=served.version, computed_at=served.computed_at) == served:
        return served
    # Replicas' clocks differ, and `?at=` relies on history's times never going back.
    computed_at = max(record.computed_at, served.computed_at)
    return replace(record, version=served.version + (not same), computed_at=computed_at)


def _next_due(
    stream: Stream, state: State, evidence: Evidence, now: datetime, publish_at: datetime | None
) -> datetime | None:
    ahead = [findings.stale_at(stream), stream.pin.expires_at if stream.pin else None]
    window = evidence.window
    if stream.policy.max_age_seconds is not None and len(window):
        lifetime = timedelta(seconds=stream.policy.max_age_seconds, microseconds=1)
        ahead.append(from_micros(window.time.min()) + lifetime)
    deadlines = [time for time in ahead if time and time > now]
    deadlines += filter(None, (publish_at, drift.settles_at(state.drift, stream.tuning.calm)))
    return min(deadlines, default=None)
