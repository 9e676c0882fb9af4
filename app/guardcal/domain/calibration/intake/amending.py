"""What follows when a person changes a stream's policy or its past, or accepts its traffic."""

from collections.abc import Iterator
from dataclasses import replace

from guardcal.domain.calibration.choosing.choice import Choice, refutes
from guardcal.domain.calibration.choosing.levels import pinned_or, served_levels
from guardcal.domain.calibration.intake.intake import Intake
from guardcal.domain.calibration.intake.rewinding import before_any_censoring
from guardcal.domain.calibration.journal import Journal
from guardcal.domain.calibration.record import Level, Threshold
from guardcal.domain.calibration.state import Requests
from guardcal.domain.monitors import breach
from guardcal.domain.monitors.level_breach import LEVEL_BREACH, condition_of
from guardcal.domain.monitors.protocol import StreamEvent
from guardcal.domain.policy import MAIN, Policy, mirror
from guardcal.domain.rhythm.memory import Rhythm

_LATEST = 200
"""The scores on which a new threshold must not be plainly over budget, to mend a breach."""


def amend(intake: Intake, old: Policy, requests: Requests) -> bool:
    """Apply what people changed since the last step. Gives whether there was anything."""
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
    for name, budget in old.levels.items():
        if new.levels.get(name) != budget and intake.state.cursor:
            intake.note(_replacement(intake, condition_of(name)))
    if requests.accept:
        intake.accept()
    if amended := old != new or requests != Requests():
        # `blind` is slow to resolve only so that chance cannot make it flap.
        lingering = replace(intake.state.lingering, blind_at=None)
        intake.state = replace(intake.state, lingering=lingering)
    return amended


def mended_breaches(intake: Intake, choice: Choice) -> Iterator[StreamEvent]:
    """When a looser threshold takes over for a reason, the flags of the old one are history."""
    published, decisions, sums = intake.state.published, intake.state.decisions, intake.state.sums
    if published is None:
        return
    served, policy = published.record, intake.state.policy
    restarted = published.bounds.after != decisions.window_after

    def mended(kind: str, was: Threshold | Level, new: Choice, own: breach.Breach) -> bool:
        routine = was.status == "certified" and not restarted and new.status != "pinned"
        if routine or not (breach.suspected(own) or kind in decisions.open):
            return False
        if intake.stream.members:
            return new.status == "certified"
        if was.threshold is None or new.risk is None:
            return False
        latest, old = (
            intake.evidence.current(decisions)[-_LATEST:],
            mirror(was.threshold, served.flag),
        )
        return new.risk > old and not refutes(latest, new.risk, budgets[kind])

    budgets = {breach.KIND: policy.budget} | {condition_of(n): b for n, b in policy.levels.items()}
    main = pinned_or(choice, intake.stream, MAIN, intake.now)
    if mended(breach.KIND, served, main, sums[breach.KIND]):
        yield _replacement(intake)
    for name, level in served_levels(intake.stream, choice, intake.now).items():
        kind, was = condition_of(name), served.levels.get(name)
        if was and mended(kind, was, level, sums[LEVEL_BREACH.name].of(name)):
            yield _replacement(intake, kind)


def _replacement(intake: Intake, kind: str = breach.KIND) -> StreamEvent:
    facts = {} if kind == breach.KIND else {"kind": kind}
    return StreamEvent("replaced", "noted", intake.here, intake.here, facts)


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
