"""Times from text. Nothing is guessed: not the zone, and not which number is the month."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
from dateutil import parser

from guardcal.domain.batch import NO_TIME
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.times import to_micros
from guardcal.files.sheet import CellError, Sheet, quoted
from guardcal.stats.arrays import Ints

_NUMBER = re.compile(r"\d{1,19}([.,]\d+)?")
# dateutil reads GMT+2 as POSIX does, two hours behind; people mean two hours ahead.
_NAMED_OFFSET = re.compile(r"\b(?:GMT|UTC)(?=[-+]\d)")
_YEAR_FIRST = re.compile(r"\d{4}")
# Two leap years, in months of 31 days: a part that the text lacks shows as a difference.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
_UNCLEAR = (
    "{}. Say how times are written, such as --time-format '%d/%m/%Y %H:%M', "
    "or leave the column out with --ignore."
)


class TimeReader:
    """Reads a column of times."""

    def __init__(self, zone: str | None, format: str | None, notes: list[str]) -> None:
        self.zone = None if zone is None else _zone(zone)
        self.format = format
        self.notes = notes

    def read(self, sheet: Sheet, column: int) -> Ints:
        return np.array(sheet.convert(column, self._micros), np.int64)

    def _micros(self, cell: str) -> int:
        if not (text := cell.strip()):
            return NO_TIME
        if self.format:
            time = _as_told(text, self.format)
        elif _NUMBER.fullmatch(text):
            return _since_1970(text)
        else:
            time = _as_written(text)
        return to_micros(time if time.tzinfo else self._in_zone(time))

    def _in_zone(self, time: datetime) -> datetime:
        if self.zone is None:
            raise CellError(
                "has no UTC offset. Name its zone, such as --timezone UTC or "
                "--timezone Europe/Berlin, or leave the column out with --ignore."
            )
        local = time.replace(tzinfo=self.zone)
        note = "Times in the hour when the clocks changed were read with the earlier offset."
        if local.utcoffset() != local.replace(fold=1).utcoffset() and note not in self.notes:
            self.notes.append(note)
        return local


def join_date(date: str, time: str) -> str:
    """A date and a time of day from two columns. A time that has its own date is enough."""
    return f"{date.strip()} {time.strip()}" if re.match(r"\s*(\d{1,2}:|$)", time) else time


def _zone(name: str) -> tzinfo:
    if name.upper() in ("UTC", "Z"):
        return UTC
    with suppress(ValueError, KeyError, OSError):
        if name.startswith(("+", "-")):
            return datetime.fromisoformat(f"2000-01-01T00:00{name}").tzinfo or UTC
        return ZoneInfo(name)
    raise InvalidInputError(
        f"--timezone {quoted(name)} is not a zone. Use UTC, a name such as Europe/Berlin, "
        "or an offset such as +05:30."
    )


def _since_1970(text: str) -> int:
    """Seconds, milli-, micro- or nanoseconds: from 2001 to 2286 their sizes do not overlap."""
    number = Decimal(text.replace(",", "."))
    if (digits := number.adjusted() + 1) not in (10, 13, 16, 19):
        raise CellError(_UNCLEAR.format("is not a full date and time"))
    return int(number.scaleb(16 - digits))


def _as_told(text: str, format: str) -> datetime:
    try:
        return datetime.strptime(text, format)  # noqa: DTZ007
    except (ValueError, re.error):
        raise CellError(f"is not a time in the --time-format {quoted(format)}.") from None


def _as_written(text: str) -> datetime:
    """Only if it is the same time whatever dateutil is told to assume."""
    with suppress(ValueError):
        # What programs write, a hundred times as fast.
        return datetime.fromisoformat(text)
    read = partial(
        parser.parse, _NAMED_OFFSET.sub(" ", text), default=_DEFAULTS[0], tzinfos=_offset
    )
    try:
        time = read()
        if read(default=_DEFAULTS[1]) != time:
            raise ValueError
        others = () if _YEAR_FIRST.match(text) else (read(dayfirst=True), read(yearfirst=True))
    except (ValueError, ArithmeticError):
        raise CellError(_UNCLEAR.format("is not a full date and time")) from None
    if any(other != time for other in others):
        raise CellError(_UNCLEAR.format("does not show which number is the day"))
    return time


def _offset(name: str | None, seconds: int | None) -> tzinfo | None:
    """An abbreviation alone, such as IST or CST, names several zones: --timezone decides."""
    return None if seconds is None else timezone(timedelta(seconds=seconds))
