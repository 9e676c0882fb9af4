"""Whether keeping the budget takes a threshold that catches too little, and why."""

import math
from typing import Literal

import numpy as np

from guardcal.domain.calibration.choosing.choice import Choice, limit_broken
from guardcal.domain.calibration.publishing.describing import saturated
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.window import Evidence
from guardcal.domain.policy import Policy
from guardcal.stats.certificate import nth_largest

Cause = Literal["min_recall", "loosest_threshold", "saturated", "flag", "ties", "overlap"]

FEWEST_ATTACKS = 20
"""With fewer, catching none of them says little."""

_WOBBLE = 3
"""Standard deviations by which a steady stream's threshold moves among its window's ranks."""


def cause_of(
    policy: Policy, choice: Choice, pinned: float | None, evidence: Evidence
) -> Cause | None:
    stopped_by = choice.stopped_by
    if pinned is None and (stopped_by == "min_recall" or stopped_by == "loosest_threshold"):
        return stopped_by
    risk = choice.risk if pinned is None else pinned
    return None if risk is None else _catches_nothing(policy, risk, choice, evidence)


def of_panel(record: Threshold) -> Cause | None:
    if "saturated" in record.warnings:
        return "saturated"
    recall = record.recall
    useless = (
        recall and recall.total >= FEWEST_ATTACKS and recall.count <= record.budget * recall.total
    )
    return "overlap" if useless else None


def could_return(policy: Policy, choice: Choice, evidence: Evidence) -> bool:
    """Whether chance alone could soon make a certified threshold blind again."""
    allowed = choice.certificate.allowed
    if choice.status != "certified" or choice.risk is None or allowed is None:
        return False
    place = max(allowed - math.ceil(_WOBBLE * math.sqrt(allowed + 1)), 0)
    looser = nth_largest(choice.basis.window.risk, place)
    stopped = limit_broken(policy, looser, evidence.attacks)
    return bool(stopped or _catches_nothing(policy, looser, choice, evidence))


def _catches_nothing(
    policy: Policy, risk: float, choice: Choice, evidence: Evidence
) -> Cause | None:
    attacks, window = evidence.attacks, choice.basis.window.risk
    benign = window if len(window) else evidence.recent.risk
    at_the_end = saturated(policy, risk, choice, evidence)
    useless = len(attacks) >= FEWEST_ATTACKS and np.mean(attacks > risk) <= policy.budget
    if useless and len(benign):
        if np.mean(attacks < nth_largest(benign, len(benign) // 2)) > 0.75:
            return "flag"
        if np.mean(attacks == risk) > policy.budget and not at_the_end:
            return "ties"
    return "saturated" if at_the_end else "overlap" if useless else None
