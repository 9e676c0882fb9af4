"""Scores, times and the service's codes, as people are shown them."""

import math
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from guardcal.stats.quantiles import Quantile
from guardcal.stats.rates import Rate
from guardcal.text.numbers import counted, number
from guardcal.text.rates import rate_phrase

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60), ("second", 1))

_LABELS = {
    "median_drift": "Median drift",
    "p99_drift": "p99 drift",
    "saturated": "Saturated scores",
    "min_recall": "Recall too low",
    "loosest_threshold": "Past the loosest threshold",
    "strictest_threshold": "Past the strictest threshold",
    "stuck": "Detector stuck",
    "policy": "Policy changed",
    "min_recall_unchecked": "Recall unchecked",
}
CHANGE_PENDING = "The change is stored, but is not served until the stream can be recalibrated."
CAVEATS = {
    "change_pending": CHANGE_PENDING,
    "constant_scores": "Every score in the window is the same. Check that the detector works.",
    "tied_at_threshold": "Many scores equal the threshold, so the comparison must be strict.",
    "saturated": "The threshold is at the end of the score range, so nothing can be flagged.",
    "partly_saturated": "A level's or member's threshold is at the end of its score range.",
    "min_recall_unchecked": "min_recall is set, but no attack scores are stored to check it on.",
    "recalibration_failing": "The threshold is not being kept up to date. The log says why.",
    "late_scores": "Over a fifth of recent scores came as backfill. Check the guardrails' clocks.",
    "unreachable": "At this rate the window will never certify. Raise the budget or its limits.",
    "pin_over_budget": "The pin flags more of the recent benign scores than the budget allows.",
    "pin_flags_nothing": "No stored attack passes the pin or, with none stored, no recent score.",
}
DISTORTIONS = {
    "censored_feed": "flagged scores were missing from the feed",
    "constant_scores": "the detector repeated one value",
}


def cautions(record: Mapping[str, Any]) -> Iterator[str]:
    """The lines that must follow a threshold record's statement, wherever that is printed."""
    if (flagged := (record.get("pin") or {}).get("would_flag")) and flagged["total"]:
        yield f"The pin would flag {rate_phrase(Rate(**flagged), 'recent benign scores')}."
    for code in record["warnings"]:
        yield f"Warning: {code}. {CAVEATS.get(code, '')}".rstrip()
    if record["alerts"]:
        yield f"Alerts: {', '.join(record['alerts'])}"


def all_the_same(value: float, detector: str | None = None) -> str:
    return (
        f"Every score is the same{f' for {detector}' if detector else ''}: {number(value)}. That "
        "may be a placeholder or the wrong column, and no threshold can tell such scores apart."
    )


def label(code: str) -> str:
    """A status, reason, warning or kind of alert."""
    return _LABELS.get(code) or code.replace("_", " ").capitalize()


def score(value: float, digits: int = 4) -> str:
    """With a true minus sign, and a power of ten in place of an exponent."""
    text, _, power = number(value, digits).partition("e")
    if power:
        text += f"\N{MULTIPLICATION SIGN}10{power.lstrip('+').translate(_RAISED)}"
    return text.replace("-", "\N{MINUS SIGN}")


def ends(quantile: Quantile) -> str:
    low, high = (None if end is None else score(end, 3) for end in (quantile.low, quantile.high))
    if low and high:
        return f"{low} to {high}"
    return f"at least {low}" if low else f"at most {high}" if high else "too few for an interval"


def moment(time: datetime, *, seconds: bool = False) -> str:
    time, pattern = time.astimezone(UTC), "%H:%M:%S" if seconds else "%H:%M"
    return f"{time.day} {time:%b} {time:{pattern}} UTC"


def duration(seconds: float, rounding: Callable[[float], int] = math.floor) -> str:
    """Such as "36 hours": in the largest unit that fits twice."""
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), _UNITS[-1])
    return counted(rounding(seconds / size), unit)


def ago(time: datetime, now: datetime) -> str:
    seconds = (now - time).total_seconds()
    return "just now" if seconds < 10 else f"{duration(seconds)} ago"
