"""Numbers as people read them."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Context, Decimal


def percent(share: float, digits: int = 3) -> str:
    """An estimate, to a few significant digits: 0.030411 is "3.04%"."""
    rounded = Context(digits).create_decimal(Decimal(repr(float(share))) * 100)
    return f"{rounded.normalize():f}%"


def exact_percent(share: float) -> str:
    """A share that the user chose, such as a budget or a confidence: 0.9999 is "99.99%"."""
    return percent(share, digits=15)


def number(value: float, digits: int = 4) -> str:
    """A score for reading, not comparing. Digits count from the last leading nine: 0.999871."""
    if 0.9 < value < 1:
        digits += math.floor(-math.log10(1 - value)) - 1
    whole_digits = len(str(int(abs(value)))) if abs(value) < 1e9 else 0
    rounded = Decimal(f"{value:.{min(max(digits, whole_digits), 16)}g}").normalize()
    return f"{rounded + 0:,f}" if -7 <= rounded.adjusted() < 9 else f"{rounded:e}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: Sequence[object], most: int) -> str:
    """Such as "a, b and 3 more"."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest


def some_of(noun: str, names: Sequence[str]) -> str:
    """Such as "level a", or "members a, b, c and 2 more"."""
    return f"{noun}{'' if len(names) == 1 else 's'} {first_few(names, 3)}"


def utc_minute(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
