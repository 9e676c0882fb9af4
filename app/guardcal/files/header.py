"""Where a table of scores starts: under a title, at a header, or at its first number."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass

from guardcal.files.numbers import looks_numeric

# With this delimiter, which no text has, a line is one cell and "0,5" stays whole.
_ONE_COLUMN = "\x1f"
_DELIMITERS = "\t;,|"
_SNIFFED_CHARACTERS = 1000
_LINE_CHARACTERS = 80_000  # So that all of the head is within the limit on one cell.
_BAD_SCORE = re.compile(r"[-+.]?\d\S*|#[A-Z/0]+[!?]?|n/?a|null|none|\D*0[.,]\d{2,}", re.IGNORECASE)

Line = tuple[int, str]


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: list[str]
    line: int
    """0 when the file has no header; its columns are then named 1, 2, 3."""
    body: int
    """The first line that may hold data."""


def find_header(head: list[str], is_key: Callable[[str], bool], delimiter: str | None) -> Header:
    """`head` has a line that is not blank. `is_key` knows a name that the header has."""
    lines = [(number, text) for number, text in enumerate(head, 1) if text.strip()]
    readings = [_as_header(line, delimiter or _sniff(line[1])) for line in lines]
    return _named(readings, lines, is_key) or _unnamed(readings, lines) or readings[0]


def _sniff(line: str) -> str:
    if looks_numeric(line.strip().strip('"')):
        return _ONE_COLUMN
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        return sniffer.sniff(line.strip("\r\n")[:_SNIFFED_CHARACTERS], _DELIMITERS).delimiter
    except csv.Error:
        return _ONE_COLUMN


def _as_header(line: Line, delimiter: str) -> Header:
    """Line by line, so that a stray quote in a title hides nothing."""
    return Header(delimiter, _first_row([line], delimiter), line[0], line[0] + 1)


def _first_row(lines: list[Line], delimiter: str) -> list[str]:
    """It may run over several lines, as one with a prompt does."""
    texts = (text[:_LINE_CHARACTERS] for _, text in lines)
    rows = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    return next((cells for cells in rows if "".join(cells).strip()), [])


def _named(
    readings: list[Header], lines: list[Line], is_key: Callable[[str], bool]
) -> Header | None:
    """A title may have a known name too, but it has no number right under it, and fewer cells."""
    candidates: list[Header] = []
    for place, header in enumerate(readings):
        if keys := [i for i, name in enumerate(header.names) if is_key(name)]:
            candidates.append(header)
            below = _first_row(lines[place + 1 :], header.delimiter)
            if any(looks_numeric(below[key]) for key in keys if key < len(below)):
                return next(first for first in candidates if first.names == header.names)
    wordy = (header for header in candidates if not any(map(looks_numeric, header.names)))
    return max(wordy, key=lambda header: sum(map(bool, header.names)), default=None)


def _unnamed(readings: list[Header], lines: list[Line]) -> Header | None:
    """The first row with a score is data, even a bad one. A row as wide above it has the names."""
    numeric = next((row for row in readings if any(map(looks_numeric, row.names))), None)
    if numeric is None:
        return None
    rows = [row for line in lines if (row := _as_header(line, numeric.delimiter)).names]
    start = next(i for i, row in enumerate(rows) if any(map(_is_data, row.names)))
    first = rows[start]
    if start and len(rows[start - 1].names) == len(first.names):
        return rows[start - 1]
    *cells, last = first.names
    names = [str(i + 1) for i in range(len(cells) + bool(last.strip()))]
    return Header(first.delimiter, names, 0, first.line)


def _is_data(cell: str) -> bool:
    return looks_numeric(cell) or bool(_BAD_SCORE.fullmatch(cell.strip()))
