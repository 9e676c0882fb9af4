"""From a path to sheets, whatever the format."""

import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

from guardcal.cli.files.delimited import delimited_sheets
from guardcal.cli.files.records import json_sheets
from guardcal.cli.files.sheet import Sheet, quoted
from guardcal.domain.errors import InvalidInputError

HEAD_LINES = 200
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[-\d"{\[\]])')


def name_of(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


@contextmanager
def open_sheets(
    path: Path, encoding: str, is_key: Callable[[str], bool], notes: list[str]
) -> Iterator[Iterator[Sheet]]:
    """The file's rows. `is_key` knows a name that the header has. Refusals gain the file's name."""
    try:
        with _open(path, encoding) as file:
            head = list(islice(file, HEAD_LINES))
            if _JSON_START.match("".join(line[:200] for line in head)):
                yield json_sheets(head, file)
            else:
                yield delimited_sheets(head, chain(head, file), is_key, notes)
    except UnicodeError as error:
        raise InvalidInputError(
            f"{name_of(path)} is not {encoding.removesuffix('-sig')} text. Name its encoding, such "
            "as --encoding cp1252 or --encoding utf-16; save a workbook as CSV; unpack an archive."
        ) from error
    except InvalidInputError as error:
        raise InvalidInputError(f"{name_of(path)}: {error}") from error


def _open(path: Path, encoding: str) -> io.TextIOWrapper:
    try:
        if str(path) == "-":
            return io.TextIOWrapper(sys.stdin.buffer, encoding=encoding, newline="")
        return path.open(encoding=encoding, newline="")
    except LookupError as error:
        raise InvalidInputError(f"--encoding {quoted(encoding)} is not a text encoding.") from error
    except OSError as error:
        raise InvalidInputError(f"cannot be opened: {error.strerror}.") from error
