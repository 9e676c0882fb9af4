"""Numbers as people read them."""

from decimal import Context, Decimal


def percent(share: float, digits: int = 3) -> str:
    """An estimate, to a few significant digits: 0.030411 is "3.04%"."""
    rounded = Context(digits).create_decimal(Decimal(repr(float(share))) * 100)
    return f"{rounded.normalize():f}%"


def exact_percent(share: float) -> str:
    """A share that the user chose, such as a budget or a confidence: 0.9999 is "99.99%"."""
    return percent(share, digits=15)


def number(value: float) -> str:
    """A score for reading, not for comparing: four digits, more where it is close to 1."""
    short = f"{value:.4g}"
    return f"{value:.10g}" if short == "1" else short


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
