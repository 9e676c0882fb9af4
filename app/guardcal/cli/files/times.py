"""Times from text. Nothing is guessed: not the zone, and not which number is the month."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
from dateutil import parser

from guardcal.cli.files.options import DateOrder
from guardcal.cli.files.sheet import CellError, Sheet, quoted
from guardcal.domain.batch import NO_TIME
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.times import to_micros
from guardcal.stats.arrays import Ints

_NUMBER = re.compile(r"\d{1,19}([.,]\d+)?")
_SHORT_DATE = re.compile(r"(?<![\d:./-])(\d{1,2})([-/. ]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?![\d:])")
# dateutil reads GMT+2 as POSIX does, two hours behind; people mean two hours ahead.
_NAMED_OFFSET = re.compile(r"\b(?:GMT|UTC)(?=[-+]\d)")
# Two leap years, in months of 31 days: a part that the text lacks shows as a difference.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
_NOT_A_TIME = (
    "is not a full date and time. Write times like 2024-02-01T13:00:00Z, "
    "or leave the column out with --ignore."
)


class TimeReader:
    """Reads a column of times. The first date that shows its order settles the file's."""

    def __init__(self, zone: str | None, order: DateOrder | None, notes: list[str]) -> None:
        self.zone = None if zone is None else _zone(zone)
        self.order = order
        self.notes = notes

    def read(self, sheet: Sheet, column: int) -> Ints:
        self.order = self.order or next(filter(None, map(_shown, sheet.columns[column])), None)
        return np.array(sheet.convert(column, self._micros), np.int64)

    def _micros(self, cell: str) -> int:
        if not (text := cell.strip()):
            return NO_TIME
        if _NUMBER.fullmatch(text) and (micros := _since_1970(text)):
            return micros
        try:
            time = datetime.fromisoformat(text)
        except ValueError:
            time = self._parse(text)
        return to_micros(time if time.tzinfo else self._in_zone(time))

    def _parse(self, text: str) -> datetime:
        if _NUMBER.fullmatch(text):
            raise CellError(_NOT_A_TIME)
        text = _NAMED_OFFSET.sub(" ", _SHORT_DATE.sub(self._year_first, text, count=1))
        with suppress(parser.ParserError, ArithmeticError):
            one, other = (parser.parse(text, default=d, tzinfos=self._offset) for d in _DEFAULTS)
            if one == other:
                return one
        raise CellError(_NOT_A_TIME)

    def _year_first(self, date: re.Match[str]) -> str:
        first, _, second, third = date.groups()
        if self.order is None:
            raise CellError(
                "does not show which number is the day. Say with --date-order dmy, mdy or ymd."
            )
        parts = dict(zip(self.order, (first, second, third), strict=True))
        if int(parts["m"]) > 12 or int(parts["d"]) > 31:
            raise CellError(f"is not a date in the order that the file is read in, {self.order}.")
        year = parts["y"] if len(parts["y"]) == 4 else 2000 + int(parts["y"])
        return f"{year}-{parts['m']:0>2}-{parts['d']:0>2}"

    def _offset(self, name: str | None, seconds: int | None) -> int | None:
        """An abbreviation alone, such as IST or CST, names several zones: --timezone decides."""
        if seconds is not None and abs(seconds) >= 86_400:
            raise CellError(_NOT_A_TIME)
        return seconds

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


def _since_1970(text: str) -> int | None:
    """Seconds, milli-, micro- or nanoseconds: from 2001 to 2286 their sizes do not overlap."""
    number = Decimal(text.replace(",", "."))
    digits = number.adjusted() + 1
    return int(number.scaleb(16 - digits)) if digits in (10, 13, 16, 19) else None


def _shown(cell: str) -> DateOrder | None:
    date = _SHORT_DATE.search(cell)
    if date is None or len(date[4]) < 4:
        return None
    if int(date[1]) > 12 or date[2] == ".":
        return DateOrder.DMY
    return DateOrder.MDY if int(date[3]) > 12 else None
