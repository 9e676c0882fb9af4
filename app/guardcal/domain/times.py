"""Times are aware datetimes, or in arrays, whole microseconds since 1970."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from guardcal.domain.errors import InvalidInputError

MINUTE_MICROS = 60_000_000
HOUR_MICROS = 60 * MINUTE_MICROS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def to_micros(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


def all_to_micros(times: Iterable[datetime]) -> list[int]:
    return [(time - _EPOCH) // _MICROSECOND for time in times]


def from_micros(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(micros))


def month_range(text: str, field: str) -> tuple[datetime, datetime]:
    """The start of a month in UTC, such as "2026-11", and of the next."""
    try:
        start = datetime.strptime(text, "%Y-%m").replace(tzinfo=UTC)
        return start, (start + timedelta(days=31)).replace(day=1)
    except (ValueError, OverflowError):
        raise InvalidInputError(f"{field} is {text!r}; write it as 2026-11.") from None
