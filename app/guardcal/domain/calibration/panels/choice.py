"""What a panel serves: thresholds that were certified together, or else all of its earlier ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from guardcal.domain.calibration.choosing.certification import Certificate, basis_of, sized
from guardcal.domain.calibration.choosing.choice import Choice, choose
from guardcal.domain.calibration.intake.intake import Intake
from guardcal.domain.calibration.record import Limit, Reason, Status
from guardcal.domain.calibration.state import Stream
from guardcal.domain.calibration.window import Basis, Evidence
from guardcal.stats.arrays import Bools, Floats
from guardcal.stats.elimination import eliminate, nearness, turn_order

_GRAVEST_FIRST: tuple[Reason, ...] = (
    "constant_scores",
    "censored_feed",
    "drift",
    "loosest_threshold",
    "strictest_threshold",
    "min_recall",
    "too_few_scores",
)


def panel_basis(stream: Stream, evidence: Evidence) -> Basis:
    """Groups are judged as a stream's are, by how near each request comes to being flagged.

    An abuser of one member has too few of the nearest requests to stand out, and yet can take all
    of that member's turns. So the groups that a member's own stream would set aside go first.
    """
    window, policy, aside = evidence.window, stream.policy, evidence.bounds.muted
    if window.group is None or window.members is None or not len(window):
        return basis_of(window, policy)
    for risks in np.ascontiguousarray(window.members.T) if policy.set_aside_groups else ():
        aside = basis_of(replace(window, risk=risks, members=None), policy, aside).groups_aside
    return basis_of(replace(window, risk=nearness(window.members, _weights(stream))), policy, aside)


def choose_together(
    stream: Stream, members: Mapping[str, Intake], basis: Basis, now: datetime
) -> Choice:
    """Each member has its say as a stream would, and one that holds makes them all hold."""
    policy, attacks = stream.policy, attack_risks(members)
    joint = sized(basis, policy.budget, policy.confidence, fewest_allowed=len(members) - 1)

    def of_member(member: Intake, certificate: Certificate) -> Choice:
        state = member.state
        return choose(state.policy, state, member.evidence, basis, now, certificate=certificate)

    certificates = zip(members.items(), _certificates(stream, basis, joint), strict=True)
    parts = {name: of_member(member, own) for (name, member), own in certificates}
    reasons = {part.reason for part in parts.values()}
    stopped_by: Limit | None = next((p.stopped_by for p in parts.values() if p.stopped_by), None)
    if all(part.status == "certified" for part in parts.values()):
        if not _misses_recall(stream, attacks, parts):
            return Choice(basis, joint, "certified", None, None, parts=parts)
        reasons, stopped_by = {"min_recall"}, "min_recall"
    held = {
        name: of_member(members[name], joint) if part.status == "certified" else part
        for name, part in parts.items()
    }
    if _misses_recall(stream, attacks, held):
        held, stopped_by = {}, stopped_by or "min_recall"
    reason = next((reason for reason in _GRAVEST_FIRST if reason in reasons), None)
    held = held if all(part.risk is not None for part in held.values()) else {}
    status: Status = "held" if reason else "warming_up"
    limited = tuple(name for name, part in parts.items() if part.stopped_by)
    return Choice(basis, joint, status, reason, None, stopped_by, parts=held, limited=limited)


def attack_risks(members: Mapping[str, Intake]) -> Floats:
    """A row for each attack request."""
    return np.column_stack([member.evidence.own_attacks for member in members.values()])


def passing(risks: Floats, parts: Mapping[str, Choice]) -> Bools:
    """Whether each member, a column, flags each request."""
    return risks > np.array([part.risk for part in parts.values()], np.float64)


def _weights(stream: Stream) -> tuple[float, ...]:
    return tuple(member.weight for member in stream.members)


def _certificates(stream: Stream, basis: Basis, joint: Certificate) -> Sequence[Certificate]:
    window = basis.window
    if joint.allowed is None or window.members is None:
        return [joint] * len(stream.members)
    # In the order of an export, so that anyone can break ties in the same way.
    in_order = (window.seq[1:] > window.seq[:-1]).all()
    risks = window.members if in_order else window.members[np.argsort(window.seq)]
    found = eliminate(risks, turn_order(_weights(stream), joint.allowed + 1))
    columns = (found.thresholds.tolist(), found.turns.tolist(), found.unspent.tolist())
    return [
        replace(joint, risk=risk, allowed=turns - 1, unspent=unspent)
        for risk, turns, unspent in zip(*columns, strict=True)
    ]


def _misses_recall(stream: Stream, attacks: Floats, parts: Mapping[str, Choice]) -> bool:
    wanted = stream.policy.min_recall
    if wanted is None or not len(attacks) or any(part.risk is None for part in parts.values()):
        return False
    return bool(passing(attacks, parts).any(axis=1).mean() < wanted)
