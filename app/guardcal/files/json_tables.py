"""Finding the rows of a table in a JSON value, however they are nested."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from guardcal.domain.errors import InvalidInputError
from guardcal.files.columns import Role, listed, suggests

IsKey = Callable[[str], bool]
_SHARED: tuple[Role, ...] = ("source", "detector", "label")
_ITEMS_SEARCHED = 200
"""For a score, since the first items of a list may have none."""


def rows_in(value: Any, is_key: IsKey, *, alone: bool) -> Iterable[dict[str, str]]:
    """A list, an object around a list, an object of columns, or a single record."""
    if not isinstance(value, dict):
        # A flag such as `--score-column score.1` takes a line's bare list for one record.
        many = isinstance(value, list) and (
            alone or is_key("score") or any(isinstance(item, dict) for item in value)
        )
        return map(_flat, value if many else [value])
    # Among many objects, one with a score is a record, whatever it holds besides.
    # An object by itself may have a `mean_score` beside the list that matters.
    if not alone and any(isinstance(v, str | None) and is_key(key) for key, v in value.items()):
        return [_flat(value)]
    items = _table(value, is_key)
    if items is None and alone:
        items = _one_of(dict(_deeper_tables(value, is_key)))
    if items is None:
        return [_flat(value)]
    # What stands beside the list, such as a request body's label, holds for every item.
    shared = _beside(value, is_key, alone=alone)
    if "scores" in value and any(isinstance(item, dict) and "label" in item for item in items):
        shared.setdefault("label", "benign")
    return (shared | _flat(item) for item in items)


def _beside(fields: dict[str, Any], is_key: IsKey, *, alone: bool) -> dict[str, str]:
    """A line's id and time are its request's. A whole document's would be the export's own."""
    if alone:
        single = {k: v for k, v in fields.items() if isinstance(v, str | bool)}
        return {k: as_cell(v) for k, v in single.items() if any(suggests(k, r) for r in _SHARED)}
    flat = _flat({k: v for k, v in fields.items() if not isinstance(v, list)})
    return {name: cell for name, cell in flat.items() if cell and not is_key(name)}


def _table(fields: dict[str, Any], is_key: IsKey) -> list[Any] | None:
    names, rows = fields.get("columns"), fields.get("data")
    # pandas' "split", and many an SQL service's reply.
    if isinstance(names, list) and _is_grid(rows, len(names)):
        return [dict(zip(map(as_cell, names), row, strict=True)) for row in fields["data"]]
    return _one_of({key: t for key in fields if (t := _under(key, fields, is_key)) is not None})


def _is_grid(rows: Any, width: int) -> bool:
    return isinstance(rows, list) and all(isinstance(r, list) and len(r) == width for r in rows)


def _deeper_tables(fields: dict[str, Any], is_key: IsKey) -> Iterator[tuple[str, list[Any]]]:
    for key, field in fields.items():
        if isinstance(field, dict):
            if (table := _table(field, is_key)) is not None:
                yield key, table
            yield from ((f"{key}.{path}", t) for path, t in _deeper_tables(field, is_key))


def _one_of(tables: dict[str, list[Any]]) -> list[Any] | None:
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
        items = (item for item in field[:_ITEMS_SEARCHED] if isinstance(item, dict))
        paths = (path for item in items for path in _paths(item))
        return field if (key == "scores" and is_key("score")) or any(map(is_key, paths)) else None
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


def _paths(value: dict[str, Any] | list[Any], prefix: str = "") -> Iterator[str]:
    """Each single value's path, in which a list's items count from 0: `results.0.score`."""
    for key, field in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(field, dict | list):
            yield from _paths(field, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"


def as_cell(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)
