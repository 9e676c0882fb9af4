"""The CSV file that goes out to reviewers and comes back with their labels."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from guardcal.domain.errors import InvalidInputError
from guardcal.domain.scores import Label
from guardcal.files.columns import listed, named, plain
from guardcal.files.opening import open_sheets
from guardcal.files.options import Layout
from guardcal.files.sheet import CellError, Sheet
from guardcal.text.spreadsheets import escape_cell, unescape_cell

_NUMBER_OR_DATE = re.compile(r"\d[\d.,/:eE+ -]*")
_SURVIVES = re.compile(r"0|[1-9]\d{0,10}")


@dataclass
class Labels:
    by_id: dict[str, Label] = field(default_factory=dict)
    blank: int = 0
    notes: list[str] = field(default_factory=list)


def review_form(sample: Iterable[tuple[str, str | None]], stratified: bool) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["id", "label", "stratum"][: 2 + stratified])
    for id, stratum in sample:
        cell = f"'{id}" if _fragile(id) else escape_cell(id)
        writer.writerow([cell, "", escape_cell(stratum or "")][: 2 + stratified])
    return text.getvalue()


def _fragile(id: str) -> bool:
    """A spreadsheet would save 007 as 7, and a long number as 1.23E+17."""
    core = id.lstrip("'")
    return core != core.strip() or bool(
        _NUMBER_OR_DATE.fullmatch(core) and not _SURVIVES.fullmatch(core)
    )


def _id_in(cell: str) -> str:
    if not cell.strip():
        raise CellError("is not an id.")
    return cell[1:] if cell.startswith("'") and _fragile(cell) else unescape_cell(cell.strip())


def read_labels(path: Path, layout: Layout) -> Labels:
    labels = Labels()
    with open_sheets(path, layout, lambda name: plain(name) == "label", labels.notes) as sheets:
        for sheet in sheets:
            _collect(sheet, labels)
        if not labels.by_id:
            raise InvalidInputError("no row has a label. Write benign or attack beside each id.")
    return labels


def _collect(sheet: Sheet, labels: Labels) -> None:
    id_column, label_column = (_column(sheet, name) for name in ("id", "label"))
    ids = sheet.convert(id_column, _id_in if sheet.delimiter else str)
    for row, (id, label) in enumerate(zip(ids, sheet.convert(label_column, _label), strict=True)):
        if label is None:
            labels.blank += 1
        elif labels.by_id.setdefault(id, label) != label:
            raise sheet.refusal(row, id_column, "has another label further up. Keep one.")


def _column(sheet: Sheet, name: str) -> int:
    if len(found := named(sheet.names, name)) != 1:
        raise InvalidInputError(
            f'exactly one column must be called "{name}". The columns are {listed(sheet.names)}.'
        )
    return found[0]


def _label(cell: str) -> Label | None:
    match cell.strip().casefold():
        case "":
            return None
        case "benign":
            return "benign"
        case "attack":
            return "attack"
    raise CellError("is neither benign nor attack. Write one of them, or leave the cell empty.")
