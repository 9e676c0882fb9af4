"""A panel's record: a stream's, with thresholds for its members in place of one."""

from dataclasses import replace

import numpy as np

from guardcal.domain.calibration.choosing.choice import Choice
from guardcal.domain.calibration.panels.choice import attack_risks, passing
from guardcal.domain.calibration.panels.intake import PanelIntake
from guardcal.domain.calibration.publishing.describing import constant, describe, holding, saturated
from guardcal.domain.calibration.publishing.situation import Situation
from guardcal.domain.calibration.record import Caveat, MemberShare, inclusive
from guardcal.domain.calibration.window import Basis
from guardcal.domain.panels import Member, panel_of
from guardcal.domain.policy import mirror
from guardcal.stats.arrays import Bools
from guardcal.stats.rates import rate_of


def panel_situation(intake: PanelIntake, choice: Choice) -> Situation:
    stream, parts = intake.stream, choice.parts
    record = describe(stream, intake.state, choice, intake.evidence, intake.now)
    shares = [MemberShare(m.detector, m.weight, m.flag) for m in stream.members]
    caveats: dict[Caveat, bool] = dict.fromkeys(record.warnings, True)
    benign = choice.basis.window.members
    if parts:
        flags = passing(np.empty((0, len(parts))) if benign is None else benign, parts)
        caught = passing(attack_risks(intake.members), parts)
        shares = [
            _share(member, choice, flags, caught, place)
            for place, member in enumerate(stream.members)
        ]
        recall = rate_of(int(caught.any(axis=1).sum()), len(caught))
        record = replace(record, recall=recall if recall.total else None)
    shares = [
        replace(
            share,
            warnings=_member_warnings(intake, choice, place),
            past_limit=share.detector in choice.limited,
        )
        for place, share in enumerate(shares)
    ]
    caveats |= _of_members(shares)
    record = replace(
        record,
        panel=panel_of(stream.name.detector),
        thresholds={s.detector: s.threshold for s in shares if s.threshold is not None} or None,
        flags={share.detector: share.flag for share in shares},
        members=tuple(shares),
        best_available=None,
        warnings=holding(caveats),
    )
    at = Situation(stream, intake.state, intake.evidence, choice, record)
    members = {
        name: Situation(
            member.stream,
            replace(member.state, published=intake.state.published),
            member.evidence,
            choice,
            replace(record, flag=member.stream.policy.flag),
        )
        for name, member in intake.members.items()
    }
    return replace(at, members=members)


def _member_warnings(intake: PanelIntake, choice: Choice, place: int) -> tuple[Caveat, ...]:
    name, benign = intake.stream.members[place].detector, choice.basis.window.members
    part = choice.parts.get(name)
    return holding(
        {
            "constant_scores": benign is not None and constant(benign[:, place]),
            "saturated": part is not None and _saturated(intake, name, part),
        }
    )


def _of_members(shares: list[MemberShare]) -> dict[Caveat, bool]:
    """In place of those about one score, since a request's own only counts its flags."""
    all_constant = all("constant_scores" in share.warnings for share in shares)
    at_the_end = ["saturated" in share.warnings for share in shares]
    return {
        "constant_scores": all_constant,
        "tied_at_threshold": not all_constant and any(share.unspent_turns for share in shares),
        "saturated": all(at_the_end),
        "partly_saturated": any(at_the_end) and not all(at_the_end),
    }


def _share(member: Member, choice: Choice, flags: Bools, caught: Bools, place: int) -> MemberShare:
    part, certified = choice.parts[member.detector], choice.status == "certified"
    threshold, certificate = mirror(part.risk or 0.0, member.flag), part.certificate
    alone = caught[:, place] & (caught.sum(axis=1) == 1)
    return MemberShare(
        **vars(member),
        threshold=threshold,
        threshold_inclusive=inclusive(threshold, member.flag),
        turns=(certificate.allowed or 0) + 1 if certified else None,
        unspent_turns=certificate.unspent if certified else None,
        share_of_flags=_of_those_flagged(flags, place),
        share_of_attacks=_of_those_flagged(caught, place),
        attacks_alone=int(alone.sum()) if len(caught) else None,
    )


def _of_those_flagged(passed: Bools, place: int) -> float | None:
    own = int(np.count_nonzero(passed[:, place]))
    rows = np.flatnonzero(passed) // passed.shape[1]
    return own / len(np.unique(rows)) if len(rows) else None


def _saturated(intake: PanelIntake, name: str, part: Choice) -> bool:
    member = intake.members[name]
    own = replace(part, basis=Basis(member.evidence.window, 0))
    return saturated(member.state.policy, part.risk or 0.0, own, member.evidence)
