"""Serving a threshold from this clock hour's earlier scores, when the window's is too strict."""

from dataclasses import replace
from datetime import datetime

from guardcal.domain.calibration import range_learning
from guardcal.domain.calibration.choosing.certification import basis_of, certify, worth
from guardcal.domain.calibration.choosing.choice import Choice, ceiling_of, limit_broken
from guardcal.domain.calibration.state import State
from guardcal.domain.calibration.window import Evidence, PastScores, ThisHour
from guardcal.domain.policy import MAIN, Policy
from guardcal.domain.rhythm.time_of_day import DAYS, fallen, pool_for, riskier
from guardcal.domain.times import HOUR_MICROS, from_micros, to_micros


def this_hour(state: State, evidence: Evidence, past: PastScores, now: datetime) -> ThisHour | None:
    """Read once an hour, and again when there is a change in which scores count."""
    policy, decisions, hour = state.policy, state.decisions, to_micros(now) // HOUR_MICROS
    limit, hours = range_learning.highest_level(state), state.rhythm.last_week()
    if not policy.time_of_day or limit is None:
        return None
    if oldest := policy.oldest_allowed(now):
        hours = hours.since(to_micros(oldest) // HOUR_MICROS + 1)
    # Yesterday's hour is over only once a later one has begun.
    key = (hours.numbers[-1:] > (hour - 24,), limit, decisions.gaps, decisions.muted, policy)
    known = evidence.hour if evidence.hour and evidence.hour.key == key else None
    if known and known.number == hour:
        return known
    profiles = {hour - 1: known.profiles[hour - 1]} if known and hour - 1 in known.profiles else {}
    read, wanted = range_learning.reader(state, past), {hour - 1, hour} - profiles.keys()
    tighten = policy.on_drift == "tighten"
    pools = {each: pool_for(each, hours, read, policy.budget, limit, tighten) for each in wanted}
    profiles |= {each: pool.profile for each, pool in pools.items() if pool}
    if (pool := pools[hour]) is None:
        return ThisHour(hour, key, None, profiles)
    return ThisHour(hour, key, replace(basis_of(pool.window, policy), hours=pool.spans), profiles)


def for_this_hour(
    choice: Choice,
    policy: Policy,
    state: State,
    evidence: Evidence,
    now: datetime,
    name: str = MAIN,
) -> Choice:
    """The hour's certificate if it is looser, for good reason; otherwise the window's choice."""
    hour, window = evidence.hour, choice.basis
    if choice.status != "certified" or choice.risk is None or not hour or not (basis := hour.basis):
        return choice
    if policy.budget != state.policy.budget:
        basis = replace(basis, effective_n=worth(basis.window, policy.budget))
    certificate = certify(basis, policy.budget, policy.confidence)
    risk = certificate.risk
    if risk is None or not choice.risk < risk <= ceiling_of(policy, state, now, name):
        return choice
    rhythmic = bool(state.rhythm.learnt and state.rhythm.learnt.varies)
    if (
        limit_broken(policy, risk, evidence.attacks)
        or not riskier(basis.window, basis.effective_n, window.window, window.effective_n, rhythmic)
        or fallen(evidence.recent.without_groups(state.decisions.muted), hour.profiles)
    ):
        return choice
    return Choice(basis, certificate, "certified", None, risk)


def next_hour(state: State, choice: Choice, now: datetime) -> datetime | None:
    """When to look again with no new score. A steady or silent stream has no need to."""
    usual, hour, known = (
        state.rhythm.usual(),
        to_micros(now) // HOUR_MICROS,
        state.rhythm.hours.numbers,
    )
    active = state.policy.time_of_day and known and hour - known[-1] < 24 * DAYS
    rhythmic = (usual and usual.varies) or state.decisions.shifts
    return (
        from_micros((hour + 1) * HOUR_MICROS)
        if choice.basis.hours or (active and rhythmic)
        else None
    )
