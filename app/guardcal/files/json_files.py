"""Reading JSON and JSON Lines files as `Sheet`s."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

from guardcal.domain.errors import InvalidInputError
from guardcal.files.json_tables import IsKey, rows_in
from guardcal.files.sheet import SHEET_ROWS, Sheet, quoted

MAX_DOCUMENT_CHARACTERS = 250_000_000
_FILLED = re.compile(r"\S")

Record = tuple[int, dict[str, str]]


def json_sheets(head: list[str], rest: TextIO, is_key: IsKey) -> Iterator[Sheet]:
    filled = [line.strip() for line in head if not line.isspace()]
    try:
        if len(filled) > 1 and filled[0].endswith(("}", "]")) and filled[1].startswith(("{", "[")):
            unit, records = "line", _line_records(chain(head, rest), is_key)
        else:
            unit, records = "item", _document_records("".join(head), rest, is_key)
        while batch := list(islice(records, SHEET_ROWS)):
            lines, rows = zip(*batch, strict=True)
            yield _sheet(rows, lines, unit)
    except RecursionError as error:
        raise InvalidInputError("the JSON is nested too deeply.") from error


def _sheet(rows: tuple[dict[str, str], ...], lines: tuple[int, ...], unit: str) -> Sheet:
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    return Sheet(names, [[row.get(name, "") for row in rows] for name in names], lines, unit)


def _line_records(lines: Iterable[str], is_key: IsKey) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        for value in _decode(line.rstrip(), number):
            for row in rows_in(value, is_key, alone=False):
                yield number, row


def _document_records(start: str, rest: TextIO, is_key: IsKey) -> Iterator[Record]:
    text = start + rest.read(max(0, MAX_DOCUMENT_CHARACTERS + 1 - len(start)))
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise InvalidInputError(
            f"a JSON document may have {MAX_DOCUMENT_CHARACTERS:,} characters. "
            "Save it as JSON Lines or CSV, which have no limit."
        )
    values = _decode(text, 1)
    rows = (rows_in(value, is_key, alone=len(values) == 1) for value in values)
    return enumerate(chain.from_iterable(rows), 1)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        seen: set[str] = set()
        for name, _ in pairs:
            if name in seen:
                raise KeyError(name)
            seen.add(name)
    return fields


# Numbers stay as they were written, so that every format's are read by the same rules.
DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_unique
)


def _decode(text: str, first_line: int) -> list[Any]:
    """Every value in the text: jq prints them one after another."""
    values, end = [], 0
    try:
        while start := _FILLED.search(text, end):
            value, end = DECODER.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise InvalidInputError(
            f"line {first_line + error.lineno - 1}, character {error.colno}: "
            f"not valid JSON ({error.msg})."
        ) from error
    except KeyError as error:
        raise InvalidInputError(
            f"the JSON that starts on line {first_line} has the key {quoted(error.args[0])} "
            "twice in one object."
        ) from error
    return values
