"""Rates, bounds and differences as people read them."""

from guardcal.stats.rates import Rate
from guardcal.text.numbers import percent


def points(difference: float, digits: int = 3) -> str:
    """A difference between rates: 0.0175 is "1.75 points"."""
    amount = percent(difference, digits).removesuffix("%")
    return f"{amount} {'point' if amount == '1' else 'points'}"


def chance(probability: float) -> str:
    """A probability that is never shown as a certainty."""
    if probability < 0.0001:
        return "under 0.01%"
    return "over 99.9%" if probability > 0.999 else percent(probability)


def p_value(p: float, equals: str = "") -> str:
    """Such as "0.032" or "< 0.0001". `equals` goes before a plain number."""
    return "< 0.0001" if p < 0.0001 else f"{equals}{p:.2g}"


def short_percent(share: float) -> str:
    """Two digits, or as many as it takes for less than all not to read "100%"."""
    shown = (percent(share, digits) for digits in range(2, 17))
    return next(text for text in shown if text != "100%" or share >= 1)


def span(low: float, high: float) -> str:
    return f"{short_percent(low).removesuffix('%')}-{short_percent(high)}"


def rate_phrase(rate: Rate, noun: str) -> str:
    """For a sentence: "13 of 20 benign scores (65%, interval 43-82%)"."""
    counts = f"{rate.count:,} of {rate.total:,} {noun}"
    if rate.rate is None:
        return counts
    return f"{counts} ({short_percent(rate.rate)}, interval {span(rate.low, rate.high)})"
