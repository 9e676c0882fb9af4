"""Excel and OpenDocument workbooks, through the optional python-calamine."""

import csv
import io
from typing import IO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from guardcal.domain.errors import InvalidInputError
from guardcal.files.columns import listed
from guardcal.files.sheet import quoted


def worksheet_as_csv(file: IO[bytes], name: str | None) -> IO[str]:
    """A line for each row, so that titles, headers and totals are found as in any table."""
    try:
        rows = _worksheet(CalamineWorkbook.from_filelike(file), name).to_python(False)
    except CalamineError as error:
        raise InvalidInputError(
            f"this cannot be read as a workbook ({error}). If it is an archive, unpack it."
        ) from error
    text = io.StringIO(newline="")
    csv.writer(text).writerows(map(_text, row) for row in rows)
    text.seek(0)
    return text


def _worksheet(book: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
    names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        if wanted not in names:
            raise InvalidInputError(
                f"--sheet {quoted(wanted)} is not one of its sheets, {listed(names)}."
            )
        return book.get_sheet_by_name(wanted)
    filled = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height]
    if len(filled) > 1:
        raise InvalidInputError(
            f"the sheets {listed([sheet.name for sheet in filled])} could each hold the scores. "
            "Choose one with --sheet."
        )
    return filled[0] if filled else book.get_sheet_by_index(0)


def _text(value: object) -> str:
    """A workbook stores the id 7 as 7.0."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return " ".join(str(value).splitlines())
