"""A panel's record: a stream's, with thresholds for its members in place of one."""

from dataclasses import replace

import numpy as np

from guardcal.domain.calibration.choice import Choice
from guardcal.domain.calibration.describing import describe, saturated
from guardcal.domain.calibration.findings import Situation
from guardcal.domain.calibration.panels.choice import attack_risks, passing
from guardcal.domain.calibration.panels.intake import PanelIntake
from guardcal.domain.calibration.record import Caveat, MemberShare, inclusive
from guardcal.domain.calibration.window import Basis
from guardcal.domain.panels import Member, panel_of
from guardcal.domain.policy import mirror
from guardcal.stats.arrays import Bools, Floats
from guardcal.stats.rates import rate_of

_OF_ONE_SCORE = ("constant_scores", "tied_at_threshold", "saturated")


def panel_situation(intake: PanelIntake, choice: Choice) -> Situation:
    stream, parts = intake.stream, choice.parts
    record = describe(stream, intake.state, choice, intake.evidence, intake.now)
    shares = [MemberShare(m.detector, m.weight, m.flag) for m in stream.members]
    caveats: dict[Caveat, bool] = {each: each not in _OF_ONE_SCORE for each in record.warnings}
    benign = choice.basis.window.members
    constant = caveats["constant_scores"] = benign is not None and _all_alike(benign)
    if parts:
        flags = passing(np.empty((0, len(parts))) if benign is None else benign, parts)
        caught = passing(attack_risks(intake.members), parts)
        shares = [
            _share(member, choice, flags, caught, place)
            for place, member in enumerate(stream.members)
        ]
        caveats["tied_at_threshold"] = not constant and any(each.unspent_turns for each in shares)
        caveats["saturated"] = all(_saturated(intake, name, part) for name, part in parts.items())
        recall = rate_of(int(caught.any(axis=1).sum()), len(caught))
        record = replace(record, recall=recall if recall.total else None)
    record = replace(
        record,
        panel=panel_of(stream.name.detector),
        thresholds={s.detector: s.threshold for s in shares if s.threshold is not None} or None,
        flags={share.detector: share.flag for share in shares},
        members=tuple(shares),
        best_available=None,
        warnings=tuple(caveat for caveat, holds in caveats.items() if holds),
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


def _all_alike(requests: Floats) -> bool:
    """Whether no member's score varies. Comparing the ends first spares most panels the rest."""
    return len(requests) > 1 and all(
        (rows == requests[0]).all() for rows in (requests[-1], requests)
    )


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
