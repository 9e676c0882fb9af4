"""Scores from text, bit for bit, with a decimal point or a decimal comma."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from guardcal.files.options import DecimalMark
from guardcal.files.sheet import CellError, Sheet
from guardcal.stats.arrays import Bools, Floats


def _notation(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping} ']\d{{3}})+)"
    return re.compile(rf"[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?")


_NOTATIONS = {DecimalMark.POINT: _notation(".", ","), DecimalMark.COMMA: _notation(",", ".")}
_TO_PYTHON = {
    DecimalMark.POINT: str.maketrans("", "", ", '"),
    DecimalMark.COMMA: str.maketrans(",", ".", ". '"),
}
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE)
# How Python, pandas, R, SQL and spreadsheets write that there is no value.
_NO_SCORE = frozenset({"", "nan", "none", "null", "na", "n/a", "#n/a", "<na>", "\\n"})


def _tidy(cell: str) -> str:
    if not cell.isascii():
        # Not NFKC throughout, which would turn 10² into 102.
        cell = "".join(" " if unicodedata.category(c) == "Zs" else c for c in cell)
        cell = cell.replace("\N{MINUS SIGN}", "-").replace("\N{FULLWIDTH FULL STOP}", ".")
    return cell.strip()


def _marks(text: str) -> list[DecimalMark]:
    return [mark for mark, notation in _NOTATIONS.items() if notation.fullmatch(text)]


def looks_numeric(cell: str) -> bool:
    text = _tidy(cell)
    return bool(_marks(text) or _NOT_FINITE.fullmatch(text))


def has_score(cells: Sequence[str]) -> Bools:
    return np.array([cell.strip().casefold() not in _NO_SCORE for cell in cells], np.bool_)


class ScoreColumnParser:
    """Reads a column of scores. The first cell that shows its decimal mark settles the file's."""

    def __init__(self, mark: DecimalMark | None) -> None:
        self.mark = mark

    def read(self, sheet: Sheet, column: int) -> Floats:
        cells = sheet.columns[column]
        self.mark = self.mark or _shown_mark(sheet, column)
        if self.mark != DecimalMark.COMMA and (plain := _plain(cells)) is not None:
            return plain
        return np.array(sheet.convert(column, self._score))

    def _score(self, cell: str) -> float:
        text, mark = _tidy(cell), self.mark or DecimalMark.POINT
        if _NOTATIONS[mark].fullmatch(text):
            if math.isfinite(score := float(text.translate(_TO_PYTHON[mark]))):
                return score
            raise CellError("is too large to be a score.")
        if _marks(text):
            raise CellError(f"does not have the decimal {mark} that the file is read with.")
        if text.endswith("%"):
            raise CellError("is a percentage, which hides the scale. Save scores as plain numbers.")
        if text.casefold() in _NO_SCORE:
            raise CellError(
                "is not a finite number. Leave out rows with no score by --skip-empty, or choose "
                "rows with --where COLUMN=VALUE."
            )
        raise CellError("is not a finite number. Correct the row, or delete it.")


def _plain(cells: Sequence[str]) -> Floats | None:
    """A fast path for a column of plain finite numbers. None for any other."""
    with suppress(ValueError):
        scores = np.fromiter(map(float, cells), np.float64, len(cells))
        if np.isfinite(scores).all() and "_" not in "".join(cells):
            return scores
    return None


def _shown_mark(sheet: Sheet, column: int) -> DecimalMark | None:
    doubtful, pointed = None, False
    for row, cell in enumerate(sheet.columns[column]):
        if "," not in cell and "." not in cell:
            continue
        marks = _marks(_tidy(cell))
        if len(marks) == 1:
            return marks[0]
        # Where semicolons separate the cells, 1.234 is as likely to be over a thousand.
        if marks and doubtful is None and ("," in cell or sheet.delimiter == ";"):
            doubtful = row
        pointed = pointed or bool(marks)
    if doubtful is not None:
        raise sheet.refusal(
            doubtful,
            column,
            "may have a decimal mark or a thousands separator. "
            "Say which mark is the decimal one: --decimal comma or --decimal point.",
        )
    return DecimalMark.POINT if pointed else None
