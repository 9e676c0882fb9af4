"""Scores, times and the service's codes, as the pages show them."""

import math
from datetime import UTC, datetime
from decimal import Decimal

from guardcal.domain.wording import counted
from guardcal.stats.quantiles import Quantile

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60), ("second", 1))

_LABELS = {
    "median_drift": "Median drift",
    "p99_drift": "p99 drift",
    "saturated": "Saturated scores",
    "min_recall": "Recall too low",
    "loosest_threshold": "Past the loosest threshold",
    "min_recall_unchecked": "Recall unchecked",
}
CAVEATS = {
    "constant_scores": "Every score in the window is the same. Check that the detector works.",
    "tied_at_threshold": "Many scores equal the threshold, so the comparison must be strict.",
    "saturated": "The threshold is at the end of the score range, so nothing can be flagged.",
    "min_recall_unchecked": "min_recall is set, but no attack scores are stored to check it on.",
    "recalibration_failing": "The threshold is not being kept up to date. The log says why.",
}


def label(code: str) -> str:
    """A status, reason, warning or kind of alert."""
    return _LABELS.get(code) or code.replace("_", " ").capitalize()


def score(value: float, digits: int = 4) -> str:
    """Significant digits, counted from the last of any run of nines: 0.00003124, 0.999871."""
    if 0.9 < value < 1:
        digits += math.floor(-math.log10(1 - value)) - 1
    rounded = Decimal(f"{value:.{min(max(digits, _whole_digits(value)), 16)}g}").normalize()
    if not rounded or -7 <= rounded.adjusted() < 9:
        text = f"{rounded + 0:,f}"
    else:
        power = str(rounded.adjusted()).translate(_RAISED)
        text = f"{rounded.scaleb(-rounded.adjusted())}\N{MULTIPLICATION SIGN}10{power}"
    return text.replace("-", "\N{MINUS SIGN}")


def _whole_digits(value: float) -> int:
    return len(str(int(abs(value)))) if abs(value) < 1e9 else 0


def ends(quantile: Quantile) -> str:
    low, high = (None if end is None else score(end, 3) for end in (quantile.low, quantile.high))
    if low and high:
        return f"{low} to {high}"
    return f"at least {low}" if low else f"at most {high}" if high else "too few for an interval"


def moment(time: datetime) -> str:
    time = time.astimezone(UTC)
    return f"{time.day} {time:%b %H:%M} UTC"


def duration(seconds: float) -> str:
    """Rounded down, in the largest unit that fits twice."""
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), _UNITS[-1])
    return counted(int(seconds // size), unit)


def ago(time: datetime, now: datetime) -> str:
    seconds = (now - time).total_seconds()
    return "just now" if seconds < 10 else f"{duration(seconds)} ago"
