"""JSON and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

from guardcal.cli.files.sheet import SHEET_ROWS, Sheet, quoted
from guardcal.domain.errors import InvalidInputError

MAX_DOCUMENT_CHARACTERS = 250_000_000
Record = tuple[int, dict[str, str]]


def json_sheets(head: list[str], rest: TextIO) -> Iterator[Sheet]:
    filled = [line.strip() for line in head if not line.isspace()]
    if len(filled) > 1 and filled[0].endswith(("}", "]")) and filled[1].startswith(("{", "[")):
        unit, records = "line", _line_records(chain(head, rest))
    else:
        unit, records = "item", _document_records("".join(head), rest)
    try:
        while batch := list(islice(records, SHEET_ROWS)):
            lines, rows = zip(*batch, strict=True)
            yield _sheet(rows, lines, unit)
    except RecursionError as error:
        raise InvalidInputError("the JSON is nested too deeply.") from error


def _sheet(rows: tuple[dict[str, str], ...], lines: tuple[int, ...], unit: str) -> Sheet:
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    return Sheet(names, [[row.get(name, "") for row in rows] for name in names], lines, unit)


def _line_records(lines: Iterable[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if not line.isspace():
            for row in _rows(_decode(line.rstrip(), number)):
                yield number, row


def _document_records(start: str, rest: TextIO) -> Iterator[Record]:
    text = start + rest.read(max(0, MAX_DOCUMENT_CHARACTERS + 1 - len(start)))
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        raise InvalidInputError(
            f"a JSON document may have {MAX_DOCUMENT_CHARACTERS:,} characters. "
            "Save it as JSON Lines or CSV, which have no limit."
        )
    return enumerate(_rows(_decode(text, 1)), 1)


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


def _decode(text: str, first_line: int) -> Any:
    try:
        return DECODER.decode(text)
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


def _rows(value: Any) -> Iterable[dict[str, str]]:
    """A list, an object around a list, or a single record."""
    if isinstance(value, list):
        return map(_flat, value)
    if not isinstance(value, dict) or (key := _list_key(value)) is None:
        return [_flat(value)]
    # What stands beside the list, such as a request body's label, holds for every item.
    shared = _flat({k: v for k, v in value.items() if k.lower() in ("source", "detector", "label")})
    if key == "scores" and any(isinstance(item, dict) and "label" in item for item in value[key]):
        shared.setdefault("label", "benign")
    return (shared | _flat(item) for item in value[key])


def _list_key(fields: dict[str, Any]) -> str | None:
    lists = [key for key, value in fields.items() if isinstance(value, list)]
    if not lists or any(key.lower() == "score" and key not in lists for key in fields):
        return None
    if "scores" in lists:
        return "scores"
    tables = [key for key in lists if fields[key] and isinstance(fields[key][0], dict)]
    if len(tables) == 1:
        return tables[0]
    return lists[0] if len(fields) == 1 else None


def _flat(item: Any, prefix: str = "") -> dict[str, str]:
    """Nested fields are named by their path: `result.score`."""
    if not isinstance(item, dict):
        return {"score": as_cell(item)}
    row = {}
    for key, value in item.items():
        if isinstance(value, dict) and (prefix or key.lower() != "tags"):
            row |= _flat(value, f"{prefix}{key}.")
        else:
            row[prefix + key] = as_cell(value)
    return row


def as_cell(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)
