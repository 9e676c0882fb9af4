"""From a choice to the record that guardrails fetch."""

import math
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from guardcal.domain.calibration.choosing.certification import worth
from guardcal.domain.calibration.choosing.choice import HOLDS, Choice, choose
from guardcal.domain.calibration.choosing.levels import served_levels
from guardcal.domain.calibration.choosing.pinning import about_pin, would_flag
from guardcal.domain.calibration.record import (
    BestAvailable,
    Caveat,
    Level,
    Pinned,
    SetAside,
    Threshold,
    inclusive,
)
from guardcal.domain.calibration.state import Published, State, Stream
from guardcal.domain.calibration.window import Basis, Evidence
from guardcal.domain.monitors import lateness
from guardcal.domain.policy import MAIN, Policy, mirror
from guardcal.domain.scores import Window
from guardcal.domain.times import from_micros
from guardcal.stats.arrays import Floats
from guardcal.stats.certificate import fpr_distribution, scores_required
from guardcal.stats.rates import Rate, flagged_rate

_CENTURY = timedelta(days=36_500)


def describe(
    stream: Stream, state: State, choice: Choice, evidence: Evidence, now: datetime
) -> Threshold:
    """The record, with its version, alerts and statement still to be filled in."""
    policy, certificate, basis = stream.policy, choice.certificate, choice.basis
    threshold = None if choice.risk is None else mirror(choice.risk, policy.flag)
    status, reason = choice.status, choice.reason
    if (pinned := _pin(stream, MAIN, state, choice, evidence, now)) and (pin := stream.pin):
        status, reason, threshold = "pinned", None, pin.threshold
    risk = None if threshold is None else mirror(threshold, policy.flag)
    recall = None if risk is None else recall_at(risk, evidence.attacks)
    reachable, ready_at = _readiness(policy, choice)
    late = lateness.warns_until(state.sums.get(lateness.KIND))
    levels = {
        name: _level(stream, name, level, evidence, pin)
        for name, level in served_levels(stream, choice, now).items()
        for pin in [_pin(stream, name, state, choice.parts[name], evidence, now)]
    }
    caveats: dict[Caveat, bool] = {
        **_about_scores(policy, risk, choice, evidence),
        "min_recall_unchecked": policy.min_recall is not None and not len(evidence.attacks),
        "late_scores": late is not None and now < late,
        "unreachable": not reachable,
        **about_pin(pinned, policy.budget, policy.confidence, recall),
    }
    caveats["partly_saturated"] = not caveats["saturated"] and any(
        "saturated" in level.warnings for level in levels.values()
    )
    return Threshold(
        source=stream.name.source,
        detector=stream.name.detector,
        version=0,
        status=status,
        reason=reason,
        threshold=threshold,
        flag=policy.flag,
        threshold_inclusive=None if threshold is None else inclusive(threshold, policy.flag),
        budget=policy.budget,
        confidence=policy.confidence,
        n=certificate.n,
        effective_n=certificate.effective_n,
        allowed=certificate.allowed if status == "certified" else None,
        scores_needed=min(certificate.scores_needed, _most_needed(policy)),
        certified_fpr=certificate.fpr if status == "certified" else None,
        best_available=_best(policy, basis) if status in ("warming_up", "borrowed") else None,
        recall=recall,
        pin=pinned,
        warnings=holding(caveats),
        alerts=(),
        statement="",
        computed_at=now,
        set_aside=SetAside(len(basis.groups_aside), basis.scores_aside)
        if basis.groups_aside
        else None,
        ready_at=ready_at,
        basis="time_of_day" if basis.hours else "window",
        mode=policy.mode,
        borrowed=choice.borrowed if status == "borrowed" else None,
        levels=levels,
    )


def _pin(
    stream: Stream, level: str, state: State, choice: Choice, evidence: Evidence, now: datetime
) -> Pinned | None:
    if (risk := stream.pinned_risk(now, level)) is None:
        return None
    pin, beneath = stream.pins[level], choice.risk and mirror(choice.risk, stream.policy.flag)
    return Pinned(pin.note, pin.expires_at, beneath, would_flag(risk, state.decisions, evidence))


def _level(
    stream: Stream, name: str, choice: Choice, evidence: Evidence, pin: Pinned | None
) -> Level:
    policy, certificate, risk = stream.policy, choice.certificate, choice.risk
    threshold, certified = risk and mirror(risk, policy.flag), choice.status == "certified"
    recall = None if risk is None else recall_at(risk, evidence.attacks)
    caveats: dict[Caveat, bool] = {
        "saturated": risk is not None and saturated(policy, risk, choice, evidence),
        **about_pin(pin, policy.levels[name], policy.confidence, recall),
    }
    return Level(
        budget=policy.levels[name],
        status=choice.status,
        reason=choice.reason,
        threshold=threshold,
        threshold_inclusive=None if threshold is None else inclusive(threshold, policy.flag),
        n=certificate.n,
        allowed=certificate.allowed if certified else None,
        scores_needed=min(certificate.scores_needed, policy.window_size),
        certified_fpr=certificate.fpr if certified else None,
        recall=recall,
        basis="time_of_day" if choice.basis.hours else "window",
        pin=pin,
        kept_in_order=choice.kept_in_order,
        warnings=holding(caveats),
    )


def holding(caveats: dict[Caveat, bool]) -> tuple[Caveat, ...]:
    return tuple(caveat for caveat, holds in caveats.items() if holds)


def what_if(
    stream: Stream, state: State, evidence: Evidence, published: Published, used: Window
) -> Threshold:
    """What the scores `used` for the served threshold give under another budget or confidence."""
    served, size = published.record, worth(used, stream.policy.budget)
    aside = served.set_aside.scores if served.set_aside else 0
    basis = Basis(used, size, published.set_aside, aside, published.hours)
    choice = choose(stream.policy, state, evidence, basis, served.computed_at)
    if choice.certificate.risk is None and choice.reason not in HOLDS.values():
        choice = Choice(basis, choice.certificate, "warming_up", None, None)
    alone = replace(stream, pin=None, policy=replace(stream.policy, levels={}))
    record = describe(alone, state, choice, evidence, served.computed_at)
    return replace(record, version=served.version, alerts=served.alerts)


def recall_at(risk: float, attacks: Floats) -> Rate | None:
    return flagged_rate(attacks, risk) if len(attacks) else None


def _most_needed(policy: Policy) -> int:
    """A window of other groups' scores would do, unless a what-if asks for more than one holds."""
    return max(policy.window_size, scores_required(policy.budget, policy.confidence))


def _readiness(policy: Policy, choice: Choice) -> tuple[bool, datetime | None]:
    """Whether the window can ever certify at this stream's rate and, if that is known, when."""
    needed, time = choice.certificate.scores_needed, choice.basis.window.time
    total = len(time) + needed
    if not needed or total + choice.basis.scores_aside > policy.window_size:
        return not needed, None
    if not len(time) or not (arrivals := int(np.count_nonzero(time > time.min()))):
        return True, None
    seconds = int(time.max() - time.min()) / 1e6
    # The rate is an estimate, so the stream gets the benefit of two standard deviations.
    fastest = (math.sqrt(arrivals) + 1) ** 2 / seconds
    if policy.max_age_seconds is not None and fastest * policy.max_age_seconds < total:
        return False, None
    wait = min(needed * seconds / arrivals, _CENTURY.total_seconds())
    return True, from_micros(time.max()) + timedelta(seconds=math.ceil(wait))


def _best(policy: Policy, basis: Basis) -> BestAvailable | None:
    if not len(basis.window):
        return None
    bound = fpr_distribution(basis.effective_n, 0, policy.confidence).upper_bound
    return BestAvailable(mirror(float(basis.window.risk.max()), policy.flag), bound)


def _about_scores(
    policy: Policy, risk: float | None, choice: Choice, evidence: Evidence
) -> dict[Caveat, bool]:
    window = choice.basis.window.risk
    alike = constant(window)
    tied = not alike and risk is not None and np.count_nonzero(window == risk) > 1
    return {
        "constant_scores": alike,
        "tied_at_threshold": bool(tied),
        "saturated": risk is not None and saturated(policy, risk, choice, evidence),
    }


def constant(scores: Floats) -> bool:
    """Comparing the ends first spares most windows the rest."""
    return bool(len(scores) > 1 and scores[0] == scores[-1] and (scores == scores[0]).all())


def saturated(policy: Policy, risk: float, choice: Choice, evidence: Evidence) -> bool:
    """Whether the scores are probabilities, and none could pass the threshold."""
    safe_end, risky_end = sorted(mirror(end, policy.flag) for end in (0.0, 1.0))
    if risk < risky_end:
        return False
    seen = np.append(choice.basis.window.risk, evidence.recent.risk)
    if choice.risk is not None:
        # A held or borrowed threshold is a score too, and a few may lie within 0 to 1 by chance.
        seen = np.append(seen, choice.risk)
    return bool(len(seen) and safe_end <= seen.min() and seen.max() <= risky_end)
