"""`--where`: which rows of a file are read at all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import matches
from guardcal.files.columns import chosen, listed
from guardcal.files.sheet import Sheet, quoted
from guardcal.text.numbers import counted

_VALUES_REMEMBERED = 21
"""One more than a message lists, so that it can show that there are others."""


class RowFilter:
    """Keeps a row if, in each column named, it has one of the values given for that column."""

    def __init__(self, conditions: Iterable[str]) -> None:
        self.wanted: dict[str, list[str]] = defaultdict(list)
        for condition in conditions:
            name, equals, value = condition.partition("=")
            if not (equals and name.strip()) or name.endswith(("!", "<", ">")):
                raise InvalidInputError(f"--where takes COLUMN=VALUE, not {quoted(condition)}.")
            self.wanted[name.strip()].append(value.strip())
        self.seen: dict[str, dict[str, None]] = defaultdict(dict)
        self.met: set[tuple[str, str]] = set()
        self.rows = self.kept = 0

    def apply(self, sheet: Sheet) -> Sheet:
        keep = np.ones(len(sheet.lines), bool)
        for name, values in self.wanted.items():
            cells = list(map(str.strip, sheet.columns[chosen(sheet.names, name, "--where")]))
            distinct = dict.fromkeys(cells)
            self.seen[name] = dict.fromkeys(islice(self.seen[name] | distinct, _VALUES_REMEMBERED))
            hits = [(cell, value) for cell in distinct for value in values if matches(cell, value)]
            self.met.update((name, value) for _, value in hits)
            passing = {cell for cell, _ in hits}
            keep &= [cell in passing for cell in cells]
        self.rows, self.kept = self.rows + len(keep), self.kept + int(keep.sum())
        return sheet.only(keep)

    def account(self) -> list[str]:
        """Notes on the whole file. It is refused if no row was kept."""
        if not self.wanted:
            return []
        notes = [f"--where kept {self.kept:,} of {counted(self.rows, 'row')}.", *self._unmet()]
        if not self.kept:
            raise InvalidInputError(" ".join(notes))
        return notes

    def _unmet(self) -> Iterator[str]:
        for name, values in self.wanted.items():
            if unmet := [value for value in values if (name, value) not in self.met]:
                yield (
                    f"The column {quoted(name)} never has {listed(unmet)}; "
                    f"it has {listed(self.seen[name])}."
                )
