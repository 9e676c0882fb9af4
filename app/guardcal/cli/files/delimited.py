"""CSV, TSV and bare columns: finding the header, and the rows under it."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from guardcal.cli.files.numbers import looks_numeric
from guardcal.cli.files.sheet import SHEET_ROWS, Sheet, is_export, quoted
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.wording import counted

# With this delimiter, which no text has, a line is one cell and "0,5" stays whole.
_ONE_COLUMN = "\x1f"
_DELIMITERS = (_ONE_COLUMN, "\t", ";", ",", "|", " ")
_MAX_CELL_CHARACTERS = 2**24
_SUMMARY_WORDS = frozenset(
    case(word) + end
    for word in ("total", "totals", "grand total", "sum", "average", "mean", "max", "count")
    for case in (str.lower, str.upper, str.title, str.capitalize)
    for end in ("", ":")
)
_FAILED_NUMBER = re.compile(r"[-+.]?\d\S*|#[A-Z/0]+[!?]?|n/?a|null|none", re.IGNORECASE)

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class _Header:
    delimiter: str
    names: list[str]
    line: int
    """0 when the file has no header; its columns are then named 1, 2, 3."""
    body: int
    """The first line that may hold data."""


def delimited_sheets(
    head: list[str], lines: Iterable[str], is_key: Callable[[str], bool], notes: list[str]
) -> Iterator[Sheet]:
    # Exports often carry the prompt in a column, which the default limit would refuse.
    csv.field_size_limit(_MAX_CELL_CHARACTERS)
    if not any(line.strip() for line in head):
        return
    header = _find_header(head, is_key)
    above = sum(bool(line.strip()) for line in head[: (header.line or header.body) - 1])
    if above:
        notes.append(f"Skipped {counted(above, 'line')} above the table.")
    if (
        not header.line
        and [line.strip() for line in head].count("0") == 1
        and head[0].strip() == "0"
    ):
        notes.append('Line 1, "0", was read as a score. If pandas wrote it as a header, delete it.')
    rows = _rows(islice(lines, header.body - 1, None), header)
    rows = _without_summary(_data_rows(rows, header), notes)
    while batch := list(islice(rows, SHEET_ROWS)):
        numbers, cells = zip(*batch, strict=True)
        columns = list(zip(*cells, strict=True))
        yield Sheet(header.names, columns, numbers, delimiter=header.delimiter)


def _rows(lines: Iterable[str], header: _Header) -> Iterator[Row]:
    """Rows that are not blank, each with the line on which it starts."""
    padded = not is_export(header.names)
    # Strict, because a quote that is never closed would swallow the rows after it.
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=padded, strict=True)
    number = header.body
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield number, cells
            number = header.body + reader.line_num
    except csv.Error as error:
        raise InvalidInputError(
            f"line {number}: a quote is not closed, or text follows it ({error}). "
            'Inside a quoted cell, write a quote as "".'
        ) from error


def _find_header(head: list[str], is_key: Callable[[str], bool]) -> _Header:
    """The delimiter is the one that best turns the first lines into a table."""
    readings = {delimiter: _head_rows(head, delimiter) for delimiter in _DELIMITERS}
    for find in (lambda d, rows: _named_header(d, rows, is_key), _header_above_numbers):
        found = [h for d, rows in readings.items() if (h := find(d, rows))]
        if found:
            return max(found, key=lambda header: _fit(header, readings[header.delimiter]))
    firsts = (_Header(d, r[0][1], r[0][0], r[0][0] + 1) for d, r in readings.items() if r)
    return max(firsts, key=lambda h: (h.delimiter != " ", len(h.names)))


def _head_rows(head: list[str], delimiter: str) -> list[Row]:
    """Line by line, so that a stray quote in a title hides nothing."""
    rows = []
    for number, line in enumerate(head, 1):
        cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
        if "".join(cells).strip():
            rows.append((number, cells))
    return rows


def _fit(header: _Header, rows: list[Row]) -> tuple[int, ...]:
    body = [cells for number, cells in rows if number >= header.body]
    numeric = any(looks_numeric(cell) for cells in body for cell in cells)
    # A column of "0,5" is one of numbers, though commas would also split it evenly.
    bare = header.delimiter == _ONE_COLUMN and not header.line
    even = sum(len(cells) == len(header.names) for cells in body) * 2 >= len(body)
    splits = len(header.names) > 1 and header.delimiter != " "
    return numeric, bare, splits and bool(header.line), even, header.delimiter != " "


def _named_header(delimiter: str, rows: list[Row], is_key: Callable[[str], bool]) -> _Header | None:
    """The last row with a known name before the numbers start: a title may have one too."""
    candidates: list[tuple[int, _Header]] = []
    for number, cells in rows:
        if any(key < len(cells) and looks_numeric(cells[key]) for key, _ in candidates):
            break
        if keys := [i for i, cell in enumerate(cells) if is_key(cell)]:
            candidates.append((keys[0], _Header(delimiter, cells, number, number + 1)))
    return candidates[-1][1] if candidates else None


def _header_above_numbers(delimiter: str, rows: list[Row]) -> _Header | None:
    def is_data(cells: list[str]) -> bool:
        return any(looks_numeric(cell) or _FAILED_NUMBER.fullmatch(cell.strip()) for cell in cells)

    if not any(looks_numeric(cell) for _, cells in rows for cell in cells):
        return None
    start = next(i for i, (_, cells) in enumerate(rows) if is_data(cells))
    number, cells = rows[start]
    if start and len(rows[start - 1][1]) == len(cells):
        return _Header(delimiter, rows[start - 1][1], rows[start - 1][0], number)
    return _Header(delimiter, [str(i + 1) for i in range(len(cells))], 0, number)


def _data_rows(rows: Iterator[Row], header: _Header) -> Iterator[Row]:
    width = len(header.names)
    named = max(i + 1 for i, name in enumerate(header.names) if name.strip())
    for number, cells in rows:
        if len(cells) != width:
            if len(cells) < named or "".join(cells[width:]).strip():
                raise _uneven(number, cells, header)
            cells = (cells + [""] * width)[:width]
        # Files that were joined end to end repeat their header.
        if cells != header.names or not header.line:
            yield number, cells


def _uneven(number: int, cells: list[str], header: _Header) -> InvalidInputError:
    first = f"the header on line {header.line}" if header.line else f"line {header.body}"
    hint = " Put a cell that holds a comma in quotes." if header.delimiter == "," else ""
    return InvalidInputError(
        f"line {number}: {quoted(header.delimiter.join(cells))} has {counted(len(cells), 'cell')}, "
        f"but {first} has {len(header.names)}.{hint if len(cells) > len(header.names) else ''}"
    )


def _without_summary(rows: Iterator[Row], notes: list[str]) -> Iterator[Row]:
    """A spreadsheet's closing "Total" row would be taken for the highest score of all."""
    held: list[tuple[Row, str]] = []
    words, started = set(_SUMMARY_WORDS), False
    for row in rows:
        if started and not words.isdisjoint(row[1]) and len(held) < 10:
            texts = [cell for cell in row[1] if cell.strip() and not looks_numeric(cell)]
            if len(texts) == 1:
                held.append((row, texts[0]))
                continue
        if held or not started:
            # A word that has data after it is data, such as a topic called "mean".
            for kept in [*(earlier for earlier, _ in held), row]:
                words.difference_update(kept[1])
                yield kept
            held, started = [], True
        else:
            yield row
    notes += [f"Skipped line {row[0]}, a {quoted(word)} row." for row, word in held]
