"""A spreadsheet's totals and averages, which would be taken for the highest scores of all."""

from collections.abc import Iterator

from guardcal.domain.errors import InvalidInputError
from guardcal.files.numbers import looks_numeric
from guardcal.files.sheet import quoted
from guardcal.text.numbers import counted

Row = tuple[int, list[str]]

_SUMMARY_WORDS = frozenset(
    case(word) + end
    for word in (
        *("total", "totals", "grand total", "sum", "count", "average", "avg", "mean"),
        *("median", "min", "minimum", "max", "maximum", "std", "stdev", "std dev", "sd"),
    )
    for case in (str.lower, str.upper, str.title, str.capitalize)
    for end in ("", ":")
)
_COUNTS = frozenset({"n", "N"})
"""Only under another closing row, since N also means no."""
_MOST_CLOSING_ROWS = 10
_SUBTOTAL_ENDS = (" Total", " Average", " Count", " Max", " Min")
"""What Excel's Subtotal command puts after the name of the group above."""


def without_totals(rows: Iterator[Row], width: int, notes: list[str]) -> Iterator[Row]:
    if width == 1:
        # The other checks need a second cell, and would slow the longest files.
        return _without_closing_rows(rows, notes)
    return _checking_the_last(_without_closing_rows(_without_subtotals(rows, notes), notes))


def _without_subtotals(rows: Iterator[Row], notes: list[str]) -> Iterator[Row]:
    above: list[str] = []
    lines = []
    for row in rows:
        for cell, group in zip(row[1], above, strict=False):
            if cell.endswith(_SUBTOTAL_ENDS) and cell.rpartition(" ")[0] == group:
                lines.append(row[0])
                break
        else:
            above = row[1]
            yield row
    if lines:
        notes.append(f"Skipped {counted(len(lines), 'subtotal')}, the first on line {lines[0]}.")


def _without_closing_rows(rows: Iterator[Row], notes: list[str]) -> Iterator[Row]:
    held: list[tuple[Row, str]] = []
    words, started = set(_SUMMARY_WORDS), False
    for row in rows:
        closing = not words.isdisjoint(row[1]) or (held and not _COUNTS.isdisjoint(row[1]))
        if started and closing and len(held) < _MOST_CLOSING_ROWS:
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
    notes += [f"Skipped line {row[0]}, the {quoted(word)} row." for row, word in held]


def _checking_the_last(rows: Iterator[Row]) -> Iterator[Row]:
    """A formula under a column often has no word beside it. Its row is the only one so bare."""
    first_bare, last, count, lone = 0, 0, 0, ""
    for row in rows:
        (last, cells), count = row, count + 1
        if not first_bare and "" in cells and sum(map(bool, cells)) == 1:
            first_bare, lone = last, "".join(cells)
        yield row
    if count > _MOST_CLOSING_ROWS and first_bare == last and looks_numeric(lone):
        raise InvalidInputError(
            f"line {last}: {quoted(lone)} stands alone under the table, as a total or an average "
            "does. Delete the row, or if it is a score, fill in its other cells."
        )
