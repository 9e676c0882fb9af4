"""From a path to sheets, whatever the format."""

import functools
import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

from guardcal.domain.errors import InvalidInputError
from guardcal.files.delimited import delimited_sheets
from guardcal.files.records import json_sheets
from guardcal.files.sheet import Sheet, quoted

HEAD_LINES = 200
# After a comment or a code fence it is still meant as JSON, and is best refused as JSON.
_JSON_START = re.compile(r'\s*+(?:(?://|```).*+\s*+)*+(\{\s*["}]|\[\s*[-\d"{\[\]])')


class _NamedError(InvalidInputError):
    """A refusal that already says which file it is about."""


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Refusals raised within gain the file's name."""
    try:
        yield
    except _NamedError:
        raise
    except InvalidInputError as error:
        raise _NamedError(f"{'standard input' if str(path) == '-' else path}: {error}") from error


@contextmanager
def open_sheets(
    path: Path,
    encoding: str,
    is_key: Callable[[str], bool],
    notes: list[str],
    delimiter: str | None = None,
) -> Iterator[Iterator[Sheet]]:
    """The file's rows. `is_key` knows a name that the header has."""
    with naming(path), _open(path, encoding) as file:
        try:
            head = list(islice(file, HEAD_LINES))
            if _JSON_START.match("\n".join(line[:200] for line in head)):
                yield json_sheets(head, file, functools.lru_cache(1024)(is_key))
            else:
                yield delimited_sheets(head, chain(head, file), is_key, delimiter, notes)
        except UnicodeError as error:
            raise InvalidInputError(
                f"this is not {encoding.removesuffix('-sig')} text. Name its encoding, such as "
                "--encoding cp1252 or --encoding utf-16; save a workbook as CSV; unpack an archive."
            ) from error


def _open(path: Path, encoding: str) -> io.TextIOWrapper:
    try:
        if str(path) == "-":
            return io.TextIOWrapper(sys.stdin.buffer, encoding=encoding, newline="")
        return path.open(encoding=encoding, newline="")
    except LookupError as error:
        raise InvalidInputError(f"--encoding {quoted(encoding)} is not a text encoding.") from error
    except OSError as error:
        raise InvalidInputError(f"cannot be opened: {error.strerror}.") from error
