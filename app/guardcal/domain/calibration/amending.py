"""What follows when a person changes a stream's policy or its past, or accepts its traffic."""

from dataclasses import replace

from guardcal.domain.calibration.choice import Choice, refutes
from guardcal.domain.calibration.fallbacks import MAIN
from guardcal.domain.calibration.intake import Intake
from guardcal.domain.calibration.journal import Journal
from guardcal.domain.calibration.rewinding import before_any_censoring
from guardcal.domain.calibration.state import Requests
from guardcal.domain.monitors import breach
from guardcal.domain.monitors.protocol import StreamEvent
from guardcal.domain.policy import Policy, mirror
from guardcal.domain.rhythm.memory import Rhythm

_LATEST = 200
"""The scores on which a new threshold must not be plainly over budget, to mend a breach."""


def amend(intake: Intake, old: Policy, requests: Requests) -> bool:
    """Whether there was anything to do."""
    new = intake.state.policy
    if old.flag != new.flag:
        _turn_round(intake)
    elif old != new and intake.state.cursor:
        intake.note(_policy_change(intake, old, new))
    if (old.set_aside_groups, old.max_age_seconds) != (new.set_aside_groups, new.max_age_seconds):
        intake.sum_again(lambda name: True)
    if requests.removed_from is not None:
        _forget(intake, requests.removed_from)
    if (old.budget, old.flag) != (new.budget, new.flag) and intake.state.cursor:
        intake.note(_replacement(intake))
    if requests.accept:
        intake.accept()
    if amended := old != new or requests != Requests():
        # `blind` is slow to resolve only so that chance cannot make it flap.
        lingering = replace(intake.state.lingering, blind_at=None)
        intake.state = replace(intake.state, lingering=lingering)
    return amended


def mended_breach(intake: Intake, choice: Choice) -> StreamEvent | None:
    """When a looser threshold takes over for a reason, the flags of the old one are history."""
    published, decisions = intake.state.published, intake.state.decisions
    if published is None or (served := published.record).threshold is None:
        return None
    pinned = intake.stream.pinned_risk(intake.now)
    risk = choice.risk if pinned is None else pinned
    routine = served.status == "certified" and published.bounds.after == decisions.window_after
    if (routine and pinned is None) or risk is None:
        return None
    if not breach.suspected(intake.state.sums[breach.KIND]) and breach.KIND not in decisions.open:
        return None
    recent = intake.evidence.recent.without_groups(decisions.muted)
    latest = recent.risk[recent.seq > decisions.changed_after][-_LATEST:]
    budget, old = intake.state.policy.budget, mirror(served.threshold, served.flag)
    return _replacement(intake) if risk > old and not refutes(latest, risk, budget) else None


def _replacement(intake: Intake) -> StreamEvent:
    return StreamEvent("replaced", "noted", intake.here, intake.here)


def _policy_change(intake: Intake, old: Policy, new: Policy) -> StreamEvent:
    """Kept so that scores which are taken in again meet the policy of their time."""
    changed = [field for field, value in vars(old).items() if getattr(new, field) != value]
    facts = {
        "from": {field: getattr(old, field) for field in changed},
        "to": {field: getattr(new, field) for field in changed},
    }
    return StreamEvent("policy", "noted", intake.here, intake.here, facts)


def _turn_round(intake: Intake) -> None:
    """Under the other `flag`, only people's acceptances keep their meaning."""
    accepted = (entry for entry in intake.state.journal.entries if entry.event.kind == "accepted")
    intake.state = replace(intake.state, journal=Journal(entries=tuple(accepted)), fallbacks=())
    intake.state = replace(intake.state, rhythm=Rhythm())
    intake.redo(0)


def _forget(intake: Intake, first: int) -> None:
    """As if the scores that were removed, of which this is the lowest seq, had never come."""
    last = intake.state.fallbacks[-1:]
    rhythm = intake.state.rhythm
    intake.redo(before_any_censoring(first - 1, intake.state.policy.budget, intake.past))
    # That goes only so far back, and the range may have been learnt from earlier scores still.
    if first <= rhythm.learnt_through and intake.state.rhythm.learnt is rhythm.learnt:
        intake.relearn()
    # A guardrail that has had a threshold keeps it, unless that was one of the removed scores.
    if last and not intake.state.fallbacks and last[0].risks.get(MAIN) in intake.evidence.live.risk:
        intake.state = replace(intake.state, fallbacks=last)
