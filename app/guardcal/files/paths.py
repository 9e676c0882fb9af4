"""Paths such as `results.0.scores.hate`, which lead into a cell that holds a list or an object."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from guardcal.domain.names import WILDCARD
from guardcal.files.columns import fits, listed
from guardcal.files.json_files import DECODER
from guardcal.files.json_tables import leaves
from guardcal.files.numbers import looks_numeric
from guardcal.files.sheet import Sheet, quoted

_ROWS_SEARCHED = 200
_PATHS_SHOWN = 40
_LONGEST_PATH = 200
_LATE_ITEM = re.compile(r"\.([3-9]|\d\d+)(\.|$)")
_FIRST_LIST = re.compile(r".*?\.\d+\.")


def with_paths(sheet: Sheet, wanted: Collection[str]) -> Sheet:
    """The sheet with a column for each place inside its cells that a flag asks for.

    Other places are not kept: a cell may hold an embedding of thousands of numbers.
    """
    paths = [path for path in wanted if path not in sheet.names]
    is_wanted = functools.lru_cache(2**14)(lambda name: any(fits(name, path) for path in paths))
    found: dict[str, list[str]] = {}
    for name, cells in zip(sheet.names, sheet.columns, strict=True):
        if any(_leads_into(path, name) for path in paths):
            for row, cell in enumerate(cells):
                for path, value in _inside(cell, name):
                    if is_wanted(path) and path not in sheet.names:
                        if path not in found:
                            found[path] = [""] * len(cells)
                        found[path][row] = value
    return replace(sheet, names=[*sheet.names, *found], columns=[*sheet.columns, *found.values()])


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
            early = (pair for pair in _inside(cell, name) if not _LATE_ITEM.search(pair[0]))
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


def _inside(cell: str, name: str) -> Iterator[tuple[str, str]]:
    """Nothing, unless the cell is JSON."""
    if cell.lstrip().startswith(("{", "[")):
        with suppress(ValueError, KeyError, RecursionError):
            yield from leaves(DECODER.decode(cell), f"{name.strip()}.")
