"""CSV, TSV and bare columns: the rows under the header."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from guardcal.domain.errors import InvalidInputError
from guardcal.files.header import Header, find_header
from guardcal.files.numbers import looks_numeric
from guardcal.files.sheet import SHEET_ROWS, Sheet, is_export, quoted
from guardcal.text.numbers import counted

_MAX_CELL_CHARACTERS = 2**24
_SUMMARY_WORDS = frozenset(
    case(word) + end
    for word in ("total", "totals", "grand total", "sum", "average", "mean", "max", "count")
    for case in (str.lower, str.upper, str.title, str.capitalize)
    for end in ("", ":")
)

Row = tuple[int, list[str]]


def delimited_sheets(
    head: list[str],
    lines: Iterable[str],
    is_key: Callable[[str], bool],
    delimiter: str | None,
    notes: list[str],
) -> Iterator[Sheet]:
    # Exports often carry the prompt in a column, which the default limit would refuse.
    csv.field_size_limit(_MAX_CELL_CHARACTERS)
    if not any(line.strip() for line in head):
        return
    header = find_header(head, is_key, delimiter)
    above = sum(bool(line.strip()) for line in head[: (header.line or header.body) - 1])
    if above:
        notes.append(f"Skipped {counted(above, 'line')} above the table.")
    if not header.line and head[0].strip() == "0" and "0" not in map(str.strip, head[1:]):
        notes.append('Line 1, "0", was read as a score. If pandas wrote it as a header, delete it.')
    rows = _rows(islice(lines, header.body - 1, None), header)
    rows = _without_summary(_data_rows(rows, header), notes)
    while batch := list(islice(rows, SHEET_ROWS)):
        numbers, cells = zip(*batch, strict=True)
        columns = list(zip(*cells, strict=True))
        yield Sheet(header.names, columns, numbers, delimiter=header.delimiter)


def _rows(lines: Iterable[str], header: Header) -> Iterator[Row]:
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


def _data_rows(rows: Iterator[Row], header: Header) -> Iterator[Row]:
    width = len(header.names)
    named = max((i + 1 for i, name in enumerate(header.names) if name.strip()), default=0)
    for number, cells in rows:
        if len(cells) != width:
            if len(cells) < named or "".join(cells[width:]).strip():
                raise _uneven(number, cells, header)
            cells = (cells + [""] * width)[:width]
        # Files that were joined end to end repeat their header.
        if cells != header.names or not header.line:
            yield number, cells


def _uneven(number: int, cells: list[str], header: Header) -> InvalidInputError:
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
