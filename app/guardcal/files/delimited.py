"""CSV, TSV and bare columns: the rows under the header."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from guardcal.domain.errors import InvalidInputError
from guardcal.files.header import Header, find_header
from guardcal.files.sheet import SHEET_ROWS, Sheet, is_export, quoted
from guardcal.files.totals import Row, without_totals
from guardcal.text.numbers import counted

_MAX_CELL_CHARACTERS = 2**24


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
    rows = _rows(islice(lines, header.body - 1, None), header, notes)
    rows = without_totals(_data_rows(rows, header), len(header.names), notes)
    while batch := list(islice(rows, SHEET_ROWS)):
        numbers, cells = zip(*batch, strict=True)
        columns = list(zip(*cells, strict=True))
        yield Sheet(header.names, columns, numbers, delimiter=header.delimiter)


def _rows(lines: Iterable[str], header: Header, notes: list[str]) -> Iterator[Row]:
    """Rows that are not blank, each with the line on which it starts."""
    padded = not is_export(header.names)
    # Strict, because a quote that is never closed would swallow the rows after it.
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=padded, strict=True)
    number, empty, among = header.body, 0, 0
    try:
        for cells in reader:
            if "".join(cells).strip():
                among = empty
                yield number, cells
            elif len(cells) == len(header.names) == 1:
                # With one column, this is how pandas writes NaN, and a workbook's #N/A is read.
                empty += 1
            number = header.body + reader.line_num
    except csv.Error as error:
        raise InvalidInputError(
            f"line {number}: a quote is not closed, or text follows it ({error}). "
            'Inside a quoted cell, write a quote as "".'
        ) from error
    if among:
        notes.append(f"Skipped {counted(among, 'row')} with no score.")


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
