"""Choosing the number to serve, and describing it."""

from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from guardcal.domain.calibration.certification import Calibration, calibrate
from guardcal.domain.calibration.record import (
    BestAvailable,
    Caveat,
    Limit,
    Pinned,
    Reason,
    Status,
    Threshold,
    inclusive,
)
from guardcal.domain.calibration.state import State, Stream
from guardcal.domain.calibration.window import Evidence
from guardcal.domain.policy import Policy, mirror
from guardcal.stats.arrays import Floats
from guardcal.stats.certificate import fpr_distribution
from guardcal.stats.rates import Rate, rate_of
from guardcal.text.statement import statement


@dataclass(frozen=True)
class Choice:
    """What is served unless a pin says otherwise."""

    calibration: Calibration
    status: Status
    reason: Reason | None
    risk: float | None
    stopped_by: Limit | None = None
    """The limit that forbids the window's threshold, or leaves nothing to hold."""


def choose(policy: Policy, state: State, evidence: Evidence) -> Choice:
    calibration = calibrate(evidence.window, policy)
    reason = _reason_to_hold(policy, state, calibration.risk, evidence.attacks)
    if reason is None:
        return Choice(calibration, "certified", None, calibration.risk)
    if calibration.risk is None and not state.trail and reason != "censored_feed":
        return Choice(calibration, "warming_up", None, None)
    earlier = [mark.risk for mark in reversed(state.trail)]
    if reason == "drift" and policy.on_drift == "tighten" and state.ceiling is not None:
        earlier.insert(0, state.ceiling)
    good = (risk for risk in earlier if not _limit_broken(policy, risk, evidence.attacks))
    held, stopped_by = next(good, None), None
    if reason == "min_recall" or reason == "loosest_threshold":
        stopped_by = reason
    elif held is None and earlier:
        stopped_by = _limit_broken(policy, earlier[0], evidence.attacks)
    return Choice(calibration, "held", reason, held, stopped_by)


def _reason_to_hold(
    policy: Policy, state: State, risk: float | None, attacks: Floats
) -> Reason | None:
    if state.censor.firing:
        return "censored_feed"
    if risk is None:
        return _reason_for_shortage(state)
    if policy.on_drift == "tighten" and state.ceiling is not None and risk > state.ceiling:
        return "drift"
    return _limit_broken(policy, risk, attacks)


def _reason_for_shortage(state: State) -> Reason:
    """A restart is to blame only until the new window has certified once."""
    if not (state.restarts and state.trail) or state.restarts[-1].cause != "drift":
        return "too_few_scores"
    return "drift" if state.trail[-1].seq <= state.restarts[-1].seq else "too_few_scores"


def _limit_broken(policy: Policy, risk: float, attacks: Floats) -> Limit | None:
    loosest = policy.loosest_threshold
    if loosest is not None and risk > mirror(loosest, policy.flag):
        return "loosest_threshold"
    if policy.min_recall is None or not len(attacks):
        return None
    caught = np.count_nonzero(attacks > risk) / len(attacks)
    return "min_recall" if caught < policy.min_recall else None


def describe(stream: Stream, choice: Choice, evidence: Evidence, now: datetime) -> Threshold:
    """The record, with its version and alerts still to be filled in."""
    policy, calibration = stream.policy, choice.calibration
    threshold = None if choice.risk is None else mirror(choice.risk, policy.flag)
    status, reason, pinned = choice.status, choice.reason, None
    if (pin := stream.pin) and pin.holds_at(now):
        pinned = Pinned(pin.note, pin.expires_at, threshold)
        status, reason, threshold = "pinned", None, pin.threshold
    risk = None if threshold is None else mirror(threshold, policy.flag)
    record = Threshold(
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
        n=calibration.n,
        effective_n=calibration.effective_n,
        allowed=calibration.allowed if status == "certified" else None,
        scores_needed=calibration.scores_needed,
        certified_fpr=calibration.fpr if status == "certified" else None,
        best_available=_best(policy, calibration, evidence) if status == "warming_up" else None,
        recall=None if risk is None else _recall_at(risk, evidence.attacks),
        pin=pinned,
        warnings=_caveats(policy, risk, evidence),
        alerts=(),
        statement="",
        computed_at=now,
    )
    return replace(record, statement=statement(record))


def what_if(stream: Stream, state: State, evidence: Evidence, served: Threshold) -> Threshold:
    """What the served window gives under the stream's altered budget or confidence."""
    choice = choose(stream.policy, state, evidence)
    if choice.calibration.risk is None and not state.censor.firing:
        choice = Choice(choice.calibration, "warming_up", None, None)
    record = describe(replace(stream, pin=None), choice, evidence, served.computed_at)
    return replace(record, version=served.version, alerts=served.alerts)


def _recall_at(risk: float, attacks: Floats) -> Rate | None:
    if not len(attacks):
        return None
    return rate_of(int(np.count_nonzero(attacks > risk)), len(attacks))


def _best(policy: Policy, calibration: Calibration, evidence: Evidence) -> BestAvailable | None:
    if not calibration.n:
        return None
    bound = fpr_distribution(calibration.effective_n, 0, policy.confidence).upper_bound
    return BestAvailable(mirror(float(evidence.window.risk.max()), policy.flag), bound)


def _caveats(policy: Policy, risk: float | None, evidence: Evidence) -> tuple[Caveat, ...]:
    window = evidence.window.risk
    caveats: list[Caveat] = []
    if len(window) > 1 and window[0] == window[-1] and (window == window[0]).all():
        caveats.append("constant_scores")
    elif risk is not None and np.count_nonzero(window == risk) > 1:
        caveats.append("tied_at_threshold")
    if risk is not None and _saturated(
        policy, risk, window if len(window) else evidence.recent_risk
    ):
        caveats.append("saturated")
    if policy.min_recall is not None and not len(evidence.attacks):
        caveats.append("min_recall_unchecked")
    return tuple(caveats)


def _saturated(policy: Policy, risk: float, seen: Floats) -> bool:
    """Whether the scores are probabilities, and none could pass the threshold."""
    safe_end, risky_end = sorted(mirror(end, policy.flag) for end in (0.0, 1.0))
    if risk < risky_end or not len(seen):
        return False
    return bool(safe_end <= seen.min() and seen.max() <= risky_end)
