"""From decisions, policy and window to the number that is served, for one budget."""

from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
from scipy.special import bdtrc

from guardcal.domain.calibration.choosing.certification import Certificate, certify
from guardcal.domain.calibration.fallbacks import last_certified
from guardcal.domain.calibration.record import Borrowed, Limit, Reason, Status
from guardcal.domain.calibration.state import State
from guardcal.domain.calibration.window import Basis, Evidence
from guardcal.domain.monitors import censoring, stuck
from guardcal.domain.policy import MAIN, Policy, mirror
from guardcal.stats.arrays import Floats

HOLDS: dict[str, Reason] = {stuck.KIND: "constant_scores", censoring.KIND: "censored_feed"}
"""The conditions under which no new threshold can be trusted, and the reason that each gives."""

_BEFORE_ALARM = 40
"""An alarm takes 80 scores or more, so this many before it are surely of the new traffic."""
_REFUTED = 0.001
"""A held threshold is tested at every step, so chance must seldom refute it."""


@dataclass(frozen=True)
class Choice:
    """What is served unless a pin says otherwise."""

    basis: Basis
    certificate: Certificate
    status: Status
    reason: Reason | None
    risk: float | None
    stopped_by: Limit | None = None
    """The limit that forbids the window's threshold, or leaves nothing to hold."""
    borrowed: Borrowed | None = None
    parts: dict[str, "Choice"] = field(default_factory=dict)
    """For each level or, if a panel has thresholds to serve, for each member. In name order."""
    kept_in_order: bool = False
    """Whether a level serves a neighbour's threshold in place of its own."""
    pin_of: str | None = None
    """The budget whose pin is served, which may be a neighbour's."""
    limited: tuple[str, ...] = ()
    """The members of a panel whose thresholds are past `loosest_` or `strictest_threshold`."""


def choose(
    policy: Policy,
    state: State,
    evidence: Evidence,
    basis: Basis,
    now: datetime,
    name: str = MAIN,
    certificate: Certificate | None = None,
) -> Choice:
    """For the budget in `policy`. Its earlier thresholds are kept under `name`.

    A panel's member brings its `certificate`, which was made together with the others'.
    """
    certificate = certificate or certify(basis, policy.budget, policy.confidence)
    decisions = state.decisions
    risk, attacks = certificate.risk, evidence.attacks
    earlier = [each.risks[name] for each in reversed(state.fallbacks) if name in each.risks]
    accepted = [each.risks[name] for each in decisions.ceilings(now) if name in each.risks]
    ceiling = ceiling_of(policy, state, now, name)

    reason = next((HOLDS[kind] for kind in HOLDS if kind in decisions.open), None)
    stopped_by = None
    if reason is not None:
        pass
    elif risk is None and not earlier:
        return Choice(basis, certificate, "warming_up", None, None)
    elif risk is None and _awaits_new_traffic(state, name):
        reason = "drift"
        earlier.insert(0, _known_level(policy, state, evidence, earlier[0], accepted))
    elif risk is None:
        reason = "too_few_scores"
    elif risk > ceiling:
        reason = "drift"
        earlier.insert(0, ceiling)
    elif stopped_by := limit_broken(policy, risk, attacks):
        reason = stopped_by
    else:
        return Choice(basis, certificate, "certified", None, risk)

    earlier = [min(each, ceiling) for each in earlier]
    held = next((each for each in earlier if not limit_broken(policy, each, attacks)), None)
    if held is None and earlier:
        stopped_by = stopped_by or limit_broken(policy, earlier[0], attacks)
    return Choice(basis, certificate, "held", reason, held, stopped_by)


def ceiling_of(policy: Policy, state: State, now: datetime, name: str) -> float:
    """The loosest threshold that `tighten` allows during drift."""
    decisions, usual = state.decisions, state.rhythm.usual()
    accepted = [each.risks[name] for each in decisions.ceilings(now) if name in each.risks]
    if policy.on_drift != "tighten" or not accepted:
        return np.inf
    rising = (e for move, e in decisions.shifts.items() if move[1] == "up")
    if usual and usual.varies and all(event.kind in decisions.calm_since for event in rising):
        # The ceiling may be a night's, and the alert stays open through the next busy day.
        accepted.append(usual.high_tail.cut_within(policy.budget))
    return max(accepted)


def _awaits_new_traffic(state: State, name: str) -> bool:
    """A restart is to blame for a shortage only until the new window has certified once."""
    restarts = state.decisions.restarts
    drifted = bool(restarts) and restarts[-1].cause == "drift"
    return drifted and (last_certified(state.fallbacks, name) or 0) <= restarts[-1].start.seq


def _known_level(
    policy: Policy, state: State, evidence: Evidence, last: float, accepted: list[float]
) -> float:
    """The threshold to hold after a change: an accepted level's, if the traffic is back at it.

    Of those on the side to which the scores moved, it is the strictest that they do not refute.
    """
    restart, recent = state.decisions.restarts[-1], evidence.recent
    rose = restart.move is not None and restart.move[1] == "up"
    known = sorted({last, *(risk for risk in accepted if (risk > last) == rose)})
    first = max(int(np.searchsorted(recent.seq, restart.start.seq)) - _BEFORE_ALARM, 0)
    new = recent[first:].without_groups(state.decisions.muted).risk
    return next((risk for risk in known if not refutes(new, risk, policy.budget)), known[-1])


def refutes(risks: Floats, threshold: float, budget: float) -> bool:
    """Whether far more of these scores pass the threshold than the budget allows."""
    return chance_of_flags(risks, threshold, budget) < _REFUTED


def chance_of_flags(risks: Floats, threshold: float, budget: float) -> float:
    """That this many of these scores or more would pass a threshold which just keeps the budget."""
    passed = int(np.count_nonzero(risks > threshold))
    return float(bdtrc(passed - 1, len(risks), budget)) if passed else 1.0


def limit_broken(policy: Policy, risk: float, attacks: Floats) -> Limit | None:
    loosest, strictest = policy.loosest_threshold, policy.strictest_threshold
    if loosest is not None and risk > mirror(loosest, policy.flag):
        return "loosest_threshold"
    if strictest is not None and risk < mirror(strictest, policy.flag):
        return "strictest_threshold"
    if policy.min_recall is None or not len(attacks):
        return None
    caught = np.count_nonzero(attacks > risk) / len(attacks)
    return "min_recall" if caught < policy.min_recall else None
