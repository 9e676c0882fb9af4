"""Which pins are allowed, and what one does to the traffic before any score has met it."""

from datetime import datetime

from guardcal.domain.calibration.decisions import Decisions
from guardcal.domain.calibration.record import Caveat, Pinned, Threshold
from guardcal.domain.calibration.state import Stream
from guardcal.domain.calibration.window import Evidence
from guardcal.domain.errors import ConflictError
from guardcal.domain.policy import MAIN, Pin, mirror, require_level
from guardcal.stats.certificate import scores_required
from guardcal.stats.rates import Rate, flagged_rate


def require_pinnable(stream: Stream, level: str) -> None:
    if stream.members:
        raise ConflictError(
            f"{stream.name} is a panel, whose thresholds are certified together and cannot be "
            "pinned. To stop acting on it, set its mode to shadow."
        )
    require_level(stream.policy, level)


def require_order(
    stream: Stream, served: Threshold | None, level: str, pin: Pin, now: datetime
) -> None:
    """A smaller budget never has a stricter threshold.

    Levels that are not pinned make way for a pin. The main threshold makes way for none.
    """
    budgets, flag = {MAIN: stream.policy.budget, **stream.policy.levels}, stream.policy.flag
    fixed = {name: each.threshold for name, each in stream.pins.items() if each.holds_at(now)}
    if served and served.threshold is not None:
        fixed.setdefault(MAIN, served.threshold)
    for other in sorted(fixed.keys() & budgets.keys() - {level}):
        larger = budgets[level] - budgets[other]
        if larger * mirror(pin.threshold - fixed[other], flag) > 0:
            whose = "the main threshold" if other == MAIN else f"the pin of level {other}"
            side = "looser" if larger > 0 else "stricter"
            raise ConflictError(
                f"threshold: {pin.threshold!r} is {side} than {whose}, {fixed[other]!r}, which has "
                f"a {'smaller' if larger > 0 else 'larger'} budget. Pin that one first."
            )


def would_flag(risk: float, decisions: Decisions, evidence: Evidence) -> Rate:
    return flagged_rate(evidence.current(decisions), risk)


def about_pin(
    pinned: Pinned | None, budget: float, confidence: float, recall: Rate | None
) -> dict[Caveat, bool]:
    """Stored attacks say whether a pin catches anything. With none, the benign scores must."""
    if pinned is None or (flagged := pinned.would_flag) is None:
        return {}
    if recall:
        flags_nothing = not recall.count
    else:
        enough = flagged.total >= scores_required(budget, confidence)
        flags_nothing = enough and not flagged.count
    return {"pin_over_budget": flagged.low > budget, "pin_flags_nothing": flags_nothing}
