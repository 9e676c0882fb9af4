"""The shapes in which JSON holds a table."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from guardcal.domain.errors import InvalidInputError
from guardcal.files.columns import listed

IsKey = Callable[[str], bool]
_SHARED = ("source", "detector", "label")


def rows_in(value: Any, is_key: IsKey, *, alone: bool) -> Iterable[dict[str, str]]:
    """A list, an object around a list, an object of columns, or a single record."""
    if not isinstance(value, dict):
        return map(_flat, value if isinstance(value, list) else [value])
    # Among many objects, one with a score is a record, whatever it holds besides.
    # An object by itself may have a `mean_score` beside the list that matters.
    if not alone and any(isinstance(field, str) and is_key(key) for key, field in value.items()):
        return [_flat(value)]
    items = _table(value, is_key)
    if items is None:
        return [_flat(value)]
    # What stands beside the list, such as a request body's label, holds for every item.
    shared = {k: v for k, v in value.items() if k.lower() in _SHARED and isinstance(v, str)}
    if "scores" in value and any(isinstance(item, dict) and "label" in item for item in items):
        shared.setdefault("label", "benign")
    return (shared | _flat(item) for item in items)


def _table(fields: dict[str, Any], is_key: IsKey) -> list[Any] | None:
    tables = {key: table for key in fields if (table := _under(key, fields, is_key)) is not None}
    if len(tables) > 1 and any(table != next(iter(tables.values())) for table in tables.values()):
        raise InvalidInputError(
            f"the lists {listed(tables)} could each hold the scores. Pass one, such as with jq."
        )
    return next(iter(tables.values()), None)


def _under(key: str, fields: dict[str, Any], is_key: IsKey) -> list[Any] | None:
    field = fields[key]
    if isinstance(field, dict) and is_key(key) and all(map(str.isdecimal, field)):
        # pandas' default: each column maps the row's number to the cell.
        columns = {name: cells for name, cells in fields.items() if isinstance(cells, dict)}
        return [{name: cells.get(row) for name, cells in columns.items()} for row in field]
    if not isinstance(field, list):
        return None
    if any(isinstance(item, dict) for item in field):
        return field if key == "scores" or any(map(is_key, _flat(field[0]))) else None
    if not is_key(key):
        return None
    lists = {name: cells for name, cells in fields.items() if isinstance(cells, list)}
    if any(len(cells) != len(field) for cells in lists.values()):
        raise InvalidInputError(f"the lists {listed(lists)} differ in length.")
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _flat(item: Any, prefix: str = "") -> dict[str, str]:
    """Nested fields are named by their path: `result.score`."""
    if not isinstance(item, dict):
        return {"score": as_cell(item)}
    row: dict[str, str] = {}
    for key, value in item.items():
        if isinstance(value, dict) and (prefix or key.lower() != "tags"):
            row |= _flat(value, f"{prefix}{key}.")
        else:
            row[prefix + key] = as_cell(value)
    return row


def as_cell(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)
