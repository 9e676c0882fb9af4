"""A drift that came and went. Its alert stays open for a calm day, long after the level is back."""

from guardcal.domain.calibration.decisions import Decisions
from guardcal.domain.monitors.protocol import Restart
from guardcal.domain.rhythm.hours import Span
from guardcal.stats.drift.evidence import Move
from guardcal.stats.quantiles import Quantile

SHARES = {"median": 0.5, "p99": 0.99}


def is_back(decisions: Decisions, move: Move, baseline: Quantile, current: Quantile) -> bool:
    """Its evidence has died down, or the scores moved back to where the intervals overlap."""
    if decisions.shifts[move].kind in decisions.calm_since:
        return True
    pairs = ((baseline.low, current.high), (current.low, baseline.high))
    apart = any(low is not None and high is not None and low > high for low, high in pairs)
    return _reversal(decisions, move) is not None and current.value is not None and not apart


def span_of_spike(decisions: Decisions, move: Move) -> Span:
    """From its estimated start to the move back or, if that was gradual, to its alarm."""
    raised, back = decisions.shifts[move], _reversal(decisions, move)
    return raised.began.seq + 1, (back.start if back else raised.found).seq


def _reversal(decisions: Decisions, move: Move) -> Restart | None:
    latest = next((each for each in reversed(decisions.restarts) if each.move), None)
    if latest is None or latest.move is None or latest.move[1] == move[1]:
        return None
    return latest if latest.found.seq > decisions.shifts[move].found.seq else None
