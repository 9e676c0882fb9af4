"""Printing that treats users' text as text: no markup, and no terminal control codes."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

from guardcal.domain.errors import InvalidInputError


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def console(*, stderr: bool = False) -> Console:
    """In a pipe, lines are as long as they need to be."""
    width = None if Console(stderr=stderr).is_terminal else 1000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def say(text: str = "", *, stderr: bool = False) -> None:
    console(stderr=stderr).print(printable(text), soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def write_file(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from error


def check_report_path(html: Path | None, file: Path, being: str) -> None:
    """`being` says what is done to the file, such as "audited"."""
    if html and html.exists() and file.exists() and html.samefile(file):
        raise InvalidInputError(f"--html would overwrite {file}, the file being {being}.")


def short_name(file: Path) -> str:
    return "standard input" if str(file) == "-" else file.name


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    columns = (Column(printable(header), overflow="fold") for header in headers)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*("-" if cell is None else printable(str(cell)) for cell in row))
    console().print(table)
