"""Paths such as `results.0.scores.hate`, which lead into a cell that holds a list or an object."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import WILDCARD
from guardcal.files.columns import fits, listed
from guardcal.files.json_files import DECODER
from guardcal.files.json_tables import as_cell
from guardcal.files.numbers import looks_numeric
from guardcal.files.sheet import Sheet, quoted

_ROWS_SEARCHED = 200
_PATHS_SHOWN = 40
_LONGEST_PATH = 200
_LATE_ITEM = re.compile(r"\.([3-9]|\d\d+)(\.|$)")
_ITEM_NAMES = ("name", "category", "detector", "metric", "key", "label", "type")
"""The fields by which a list's items say what each is a score of."""
_NAME_STEPS = tuple(f".{field}" for field in _ITEM_NAMES)
_FIRST_LIST = re.compile(r".*?\.\d+\.")


def with_paths(sheet: Sheet, wanted: Collection[str]) -> Sheet:
    """The sheet with a column for each place inside its cells that a flag asks for.

    Other places are not kept: a cell may hold an embedding of thousands of numbers.
    """
    paths = [path for path in wanted if path not in sheet.names]
    asking = functools.lru_cache(2**14)(lambda name: {path for path in paths if fits(name, path)})
    # An item whose name a flag reads, as `--detector-column evals.0.name` does, may change it.
    told = tuple(path.rpartition(".")[0] + "." for path in paths if path.endswith(_NAME_STEPS))
    found: dict[str, list[str]] = {}
    for name, cells in zip(sheet.names, sheet.columns, strict=True):
        if any(_leads_into(path, name) for path in paths):
            meant: dict[str, str] = {}
            for row, cell in enumerate(cells):
                for path, by_name, value in _asked_for(cell, name, asking):
                    first = meant.setdefault(path, by_name)
                    if first != by_name and not path.startswith(told):
                        raise InvalidInputError(
                            f"{sheet.unit} {sheet.lines[row]}: {quoted(path)} is "
                            f"{quoted(by_name, _LONGEST_PATH)} here, but "
                            f"{quoted(first, _LONGEST_PATH)} above, since the list's order "
                            "varies. Use a path with the name, or give the field that holds "
                            "the name to --detector-column, --label-column or --tag."
                        )
                    if path not in sheet.names:
                        if path not in found:
                            found[path] = [""] * len(cells)
                        found[path][row] = value
    return replace(sheet, names=[*sheet.names, *found], columns=[*sheet.columns, *found.values()])


def _asked_for(
    cell: str, column: str, asking: Callable[[str], set[str]]
) -> Iterator[tuple[str, str, str]]:
    """Each value's path as a flag spells it, its path by names, and the value."""
    for by_place, by_name, value in _inside(cell, column):
        if asking(by_name):
            yield by_name, by_name, value
        if by_place != by_name and asking(by_place) - asking(by_name):
            yield by_place, by_name, value


def paths_within(sheet: Sheet, column: int) -> str | None:
    """Advice for a score column whose cells hold lists or objects of numbers."""
    alone = replace(sheet, names=[sheet.names[column]], columns=[sheet.columns[column]], unit="")
    if (paths := _numeric_paths(alone)) and alone.names[0] not in paths:
        return (
            f"the column {quoted(alone.names[0])} holds lists or objects. {what_would_work(alone)}"
        )
    return None


def what_would_work(sheet: Sheet) -> str:
    """Advice for a file whose scores were not found."""
    if not (paths := _numeric_paths(sheet)):
        return f"--score-column needs numbers, and none of {listed(sheet.names)} starts with any."
    # Never shortened, as a cell is: a path is there to be copied.
    shown = ", ".join(quoted(path, _LONGEST_PATH) for path in paths[:_PATHS_SHOWN])
    advice = f"--score-column can take {shown}{', ...' if len(paths) > _PATHS_SHOWN else '.'}"
    holder, count = Counter(path.rpartition(".")[0] for path in paths).most_common(1)[0]
    if holder and count > 1:
        return f"{advice} {quoted(f'{holder}.*', _LONGEST_PATH)} makes a detector of each."
    return advice


def _numeric_paths(sheet: Sheet) -> list[str]:
    """The columns and paths that hold a number near the top. Of a list, only its first items."""
    found: dict[str, None] = {}
    for name, cells in zip(sheet.names, sheet.columns, strict=True):
        for cell in cells[:_ROWS_SEARCHED]:
            early = ((p, v) for _, p, v in _inside(cell, name) if not _LATE_ITEM.search(p))
            for path, value in ((name, cell), *early):
                if path.strip() and path not in found and looks_numeric(value):
                    found[path] = None
    if sheet.unit == "item" and len(sheet.lines) == 1:
        # A document that is one object has its rows in a list, where a name alone finds them.
        return list(dict.fromkeys(_FIRST_LIST.sub("", path, count=1) for path in found))
    return list(found)


def _leads_into(path: str, column: str) -> bool:
    start, wildcard, _ = path.casefold().partition(WILDCARD)
    prefix = f"{column.strip().casefold()}."
    return start.startswith(prefix) or bool(wildcard and prefix.startswith(start))


def _inside(cell: str, name: str) -> Iterator[tuple[str, str, str]]:
    """Each value's path by places, its path by names, and the value. Nothing, unless it is JSON."""
    if cell.lstrip().startswith(("{", "[")):
        with suppress(ValueError, KeyError, RecursionError):
            yield from _walk(DECODER.decode(cell), name.strip(), name.strip())


def _walk(value: Any, by_place: str, by_name: str) -> Iterator[tuple[str, str, str]]:
    if isinstance(value, dict):
        for key, field in value.items():
            yield from _walk(field, f"{by_place}.{key}", f"{by_name}.{key}")
    elif isinstance(value, list):
        for place, (item, name) in enumerate(zip(value, _item_names(value), strict=True)):
            yield from _walk(item, f"{by_place}.{place}", f"{by_name}.{name}")
    else:
        yield by_place, by_name, as_cell(value)


def _item_names(items: list[Any]) -> list[str]:
    """`hate` for `{"category": "hate", "score": 0.1}`, if each item has a name of its own."""
    if all(isinstance(item, dict) for item in items):
        for field in _ITEM_NAMES:
            names = [name for item in items if isinstance(name := item.get(field), str) and name]
            if len(set(names)) == len(items):
                return names
    return list(map(str, range(len(items))))
