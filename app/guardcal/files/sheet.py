"""What every format is reduced to: named columns of text, a few thousand rows at a time."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TypeVar

from guardcal.domain.errors import InvalidInputError
from guardcal.stats.arrays import Bools

SHEET_ROWS = 20_000
_EXPORT_COLUMNS = frozenset({"id", "group", "flagged", "late", "seq"})

T = TypeVar("T")


class CellError(ValueError):
    """Why a cell cannot be read: the end of a sentence that begins with the cell."""


def quoted(text: str, longest: int = 60) -> str:
    short = text if len(text) <= longest else f"{text[: longest - 3]}..."
    return '"' + "".join(c if c.isprintable() else repr(c)[1:-1] for c in short) + '"'


def is_export(names: Collection[str]) -> bool:
    """Whether these are the columns of guardcal's own CSV, whose text is exact and escaped."""
    return _EXPORT_COLUMNS.issubset(names)


@dataclass(frozen=True)
class Sheet:
    names: list[str]
    columns: Sequence[Sequence[str]]
    lines: Sequence[int]
    unit: str = "line"
    """What `lines` counts: in a JSON document, items; in Parquet and workbooks, rows."""
    delimiter: str | None = None
    """None for JSON and Parquet."""

    def only(self, rows: Bools) -> "Sheet":
        if rows.all():
            return self
        keep = rows.tolist()
        columns = [list(compress(cells, keep)) for cells in self.columns]
        return replace(self, columns=columns, lines=list(compress(self.lines, keep)))

    def refusal(self, row: int, column: int, reason: object) -> InvalidInputError:
        cell = self.columns[column][row]
        if self.delimiter and len(self.names) == 1 and len(cell.replace(",", " ").split()) > 1:
            reason = f"{reason} If the file has several columns, name its --delimiter."
        return InvalidInputError(
            f"{self.unit} {self.lines[row]}, column {quoted(self.names[column])}: "
            f"{quoted(cell) if cell.strip() else 'the empty cell'} {reason}"
        )

    def convert(self, column: int, read: Callable[[str], T]) -> list[T]:
        """Read each distinct cell once. The first that fails is refused by its place."""
        cells, values = self.columns[column], {}
        for cell in dict.fromkeys(cells):
            try:
                values[cell] = read(cell)
            except CellError as error:
                raise self.refusal(cells.index(cell), column, error) from None
        return [values[cell] for cell in cells]
