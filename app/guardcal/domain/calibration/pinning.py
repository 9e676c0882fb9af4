"""What a pinned threshold does to the current traffic, known before any score has met it."""

import numpy as np

from guardcal.domain.calibration.decisions import Decisions
from guardcal.domain.calibration.record import Caveat, Pinned
from guardcal.domain.calibration.window import Evidence
from guardcal.domain.policy import Policy
from guardcal.stats.certificate import scores_required
from guardcal.stats.rates import Rate, rate_of


def would_flag(risk: float, decisions: Decisions, evidence: Evidence) -> Rate:
    current = evidence.current(decisions)
    return rate_of(int(np.count_nonzero(current > risk)), len(current))


def about_pin(
    pinned: Pinned | None, policy: Policy, risk: float | None, evidence: Evidence
) -> dict[Caveat, bool]:
    """Stored attacks say whether a pin catches anything. With none, the benign scores must."""
    if pinned is None or risk is None or (flagged := pinned.would_flag) is None:
        return {}
    if len(evidence.attacks):
        flags_nothing = not (evidence.attacks > risk).any()
    else:
        enough = flagged.total >= scores_required(policy.budget, policy.confidence)
        flags_nothing = enough and not flagged.count
    return {"pin_over_budget": flagged.low > policy.budget, "pin_flags_nothing": flags_nothing}
