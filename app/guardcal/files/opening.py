"""Opening a file of any supported format as `Sheet`s."""

import functools
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from guardcal.domain.errors import InvalidInputError
from guardcal.files.delimited import delimited_sheets
from guardcal.files.json_files import json_sheets
from guardcal.files.options import Layout
from guardcal.files.sheet import Sheet, quoted

HEAD_LINES = 200
# After a comment or a code fence it is still meant as JSON, and is best refused as JSON.
_JSON_START = re.compile(r'\s*+(?:(?://|```).*+\s*+)*+(\{\s*["}]|\[\s*[-\d"{\[\]])')
# How each kind of file begins.
_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1\x15"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_COMPRESSION = (b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh9", b"7z\xbc\xaf")
_NOT_READ = {
    re.compile(rb"ARROW1"): "an Arrow file. Save it as Parquet",
    re.compile(rb"\x93NUMPY"): "a NumPy array. Save it with numpy.savetxt",
    re.compile(rb"SQLite format 3\0"): "an SQLite database. Export its table as CSV",
    re.compile(rb"\x80[\x02-\x05]"): "a pickle. Save it as CSV or Parquet",
    re.compile(rb".{257}ustar[\0 ]", re.DOTALL): "a tar archive. Unpack it first",
}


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
def open_bytes(path: Path) -> Iterator["io.BufferedReader[Any]"]:
    """The file's content, unpacked if it is gzip. `-` is standard input."""
    with naming(path), ExitStack() as stack:
        try:
            raw: Any = (
                sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            )
        except OSError as error:
            raise InvalidInputError(f"cannot be opened: {error.strerror}.") from error
        try:
            file = io.BufferedReader(raw)
            if file.peek().startswith(_GZIP):
                file = io.BufferedReader(gzip.GzipFile(fileobj=file))
            if file.peek().startswith(_OTHER_COMPRESSION):
                raise InvalidInputError("this is compressed, and not with gzip. Unpack it first.")
            for start, kind in _NOT_READ.items():
                if start.match(file.peek()):
                    raise InvalidInputError(f"this is {kind}.")
            yield file
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise InvalidInputError(f"this gzip file is damaged or cut short ({error}).") from error


@contextmanager
def open_sheets(
    path: Path, layout: Layout, is_key: Callable[[str], bool], notes: list[str]
) -> Iterator[Iterator[Sheet]]:
    """The file's rows. `is_key` knows a name that the header has."""
    with open_bytes(path) as file:
        if file.peek().startswith(_PARQUET):
            with _needing_extra("Parquet"):
                from guardcal.files.parquet import parquet_sheets
            # Its index is at the end, and neither a pipe nor gzip can go back and forth.
            on_disk = isinstance(file.raw, io.BufferedReader) and file.seekable()
            yield parquet_sheets(file if on_disk else io.BytesIO(file.read()))
        elif file.peek().startswith(_WORKBOOKS):
            with _needing_extra("a workbook"):
                from guardcal.files.workbook import worksheet_as_csv
            table = worksheet_as_csv(io.BytesIO(file.read()), layout.sheet)
            head = list(islice(table, HEAD_LINES))
            sheets = delimited_sheets(head, chain(head, table), is_key, ",", notes)
            yield (replace(sheet, unit="row") for sheet in sheets)
        else:
            yield _text_sheets(file, layout, is_key, notes)


@contextmanager
def _needing_extra(format: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InvalidInputError(
            f"reading {format} needs an optional extra: pip install 'guardcal[files]'."
        ) from error


def _text_sheets(
    file: IO[bytes], layout: Layout, is_key: Callable[[str], bool], notes: list[str]
) -> Iterator[Sheet]:
    try:
        text = io.TextIOWrapper(file, encoding=layout.encoding, newline="")
    except LookupError as error:
        raise InvalidInputError(
            f"--encoding {quoted(layout.encoding)} is not a text encoding."
        ) from error
    try:
        head = list(islice(text, HEAD_LINES))
        if _JSON_START.match("\n".join(line[:200] for line in head)):
            yield from json_sheets(head, text, functools.lru_cache(1024)(is_key))
        else:
            yield from delimited_sheets(head, chain(head, text), is_key, layout.delimiter, notes)
    except UnicodeError as error:
        raise InvalidInputError(
            f"this is not {layout.encoding.removesuffix('-sig')} text. Name its encoding, such as "
            "--encoding cp1252 or --encoding utf-16."
        ) from error
