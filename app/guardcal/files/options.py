"""The flags that say how to read a file, shared by every command that reads one."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from guardcal.domain.errors import InvalidInputError


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


def _option(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Reading the file")


def _column(what: str) -> Any:
    return _option(f"The column of {what}.", "COLUMN")


File = Annotated[
    Path,
    typer.Argument(
        help="CSV, JSON, JSON Lines, Parquet, a workbook or a column of numbers, perhaps gzipped; "
        "- for standard input.",
        show_default=False,
    ),
]
Encoding = Annotated[str, _option("The file's text encoding, such as cp1252 or utf-16.", "NAME")]
DEFAULT_ENCODING = "utf-8-sig"
Worksheet = Annotated[str | None, _option("The sheet, if a workbook has several.", "NAME")]


@dataclass(frozen=True)
class Layout:
    """What the user said about a file. Each field is a flag."""

    score_column: Annotated[
        list[str] | None,
        _option(
            "The column of scores, or a path such as results.0.score. Repeat it, or use *, for a "
            "detector from each column.",
            "COLUMN",
        ),
    ] = None
    source_column: Annotated[str | None, _column("traffic sources")] = None
    detector_column: Annotated[str | None, _column("detectors")] = None
    label_column: Annotated[str | None, _column("true labels")] = None
    id_column: Annotated[str | None, _column("request ids")] = None
    time_column: Annotated[str | None, _column("times")] = None
    group_column: Annotated[str | None, _column("users or conversations")] = None
    tag: Annotated[list[str] | None, _option("Keep a column as a tag. Repeatable.", "COLUMN")] = (
        None
    )
    ignore: Annotated[list[str] | None, _option("Leave a column out. Repeatable.", "COLUMN")] = None
    where: Annotated[
        list[str] | None, _option("Keep only such rows. Repeatable.", "COLUMN=VALUE")
    ] = None
    skip_empty: Annotated[
        bool, _option("Skip and count rows with no score.", None, "--skip-empty")
    ] = False
    benign_label: Annotated[
        list[str] | None, _option("A label that means benign. Repeatable.", "VALUE")
    ] = None
    attack_label: Annotated[
        list[str] | None, _option("A label that means attack. Repeatable.", "VALUE")
    ] = None
    decimal: Annotated[DecimalMark | None, _option("The scores' decimal mark.")] = None
    delimiter: Annotated[
        str | None, _option("What separates the cells, if not , ; | or a tab.", "CHARACTER")
    ] = None
    time_format: Annotated[
        str | None, _option("How times are written, such as '%d/%m/%Y %H:%M'.", "FORMAT")
    ] = None
    timezone: Annotated[
        str | None, _option("For times with no offset: UTC, Europe/Berlin, +05:30.", "ZONE")
    ] = None
    encoding: Encoding = DEFAULT_ENCODING
    sheet: Worksheet = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InvalidInputError("--delimiter must be one character, and not a quote.")

    def describing_columns(self) -> list[str]:
        """Those that flags name as saying something about a score."""
        parts = (self.source_column, self.detector_column, self.label_column, self.id_column)
        filters = (condition.partition("=")[0].strip() for condition in self.where or ())
        names = (*parts, self.time_column, self.group_column, *(self.tag or ()), *filters)
        return [name for name in names if name]
