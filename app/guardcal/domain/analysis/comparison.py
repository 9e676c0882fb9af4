"""Is one rate higher than another?"""

from dataclasses import dataclass
from typing import Literal

from guardcal.domain.analysis.questions import CompareQuestion
from guardcal.domain.errors import InvalidInputError
from guardcal.stats.comparison import difference_interval, smallest_resolved
from guardcal.stats.rates import Rate, rate_of
from guardcal.stats.sample_sizes import POWER
from guardcal.text.numbers import exact_percent, percent
from guardcal.text.rates import points

Verdict = Literal["higher", "lower", "inconclusive"]


@dataclass(frozen=True)
class Comparison:
    """`difference` is a - b, and `verdict` describes a.

    `smallest_resolved` is the least true difference that these sizes detect 80% of the time;
    null if they are too small to detect any that often.
    """

    a: Rate
    b: Rate
    confidence: float
    difference: float
    low: float
    high: float
    verdict: Verdict
    smallest_resolved: float | None
    statement: str


def checked_rate(count: int, total: int, confidence: float) -> Rate:
    if count > total:
        raise InvalidInputError(f"count: is {count:,}; it must be at most the total, {total:,}.")
    return rate_of(count, total, confidence)


def compare_rates(asked: CompareQuestion) -> Comparison:
    confidence = asked.confidence
    a = checked_rate(asked.count_a, asked.total_a, confidence)
    b = checked_rate(asked.count_b, asked.total_b, confidence)
    difference, low, high = difference_interval(a, b)
    verdict: Verdict = "higher" if low > 0 else "lower" if high < 0 else "inconclusive"
    resolved = smallest_resolved(a, b, confidence)
    first, second = (f"{rate.count:,} of {rate.total:,}" for rate in (a, b))
    finding = (
        f"{first} against {second} is inconclusive, which does not show that they are equal"
        if verdict == "inconclusive"
        else f"{first} is {verdict} than {second}"
    )
    resolution = (
        "Samples this small cannot reliably detect any difference."
        if resolved is None
        else f"These sizes detect a difference of {points(resolved)} {percent(POWER)} of the time."
    )
    statement = (
        f"{finding}: the difference is {points(difference)} ({exact_percent(confidence)} "
        f"interval {points(low)} to {points(high)}). {resolution}"
    )
    return Comparison(a, b, confidence, difference, low, high, verdict, resolved, statement)
