"""Finding a key's streams without passing over everyone else's."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache, partial
from operator import attrgetter

from guardcal.domain.access import Selection
from guardcal.domain.names import WILDCARD, StreamName, matches

_PAST_ANY_CHARACTER = "\x7f"
"""Sorts after every character that a source's name may hold."""


class NameIndex:
    """A fixed set of stream names, which can be searched by pattern."""

    def __init__(self, names: Iterable[StreamName]) -> None:
        self._names = sorted(names, key=attrgetter("source", "detector"))
        sources = [name.source for name in self._names]
        # A pattern that begins with * narrows nothing down, so its search is worth keeping.
        # The cache does not refer to `self`, which would keep an old index until a collection.
        self._matching = lru_cache(maxsize=256)(partial(_search, sources))

    def covered(self, selection: Selection) -> list[StreamName]:
        """In name order."""
        visible = [self._matching(pattern) for pattern in selection.patterns]
        if selection.source is not None:
            visible = min(visible, [self._matching(selection.source)], key=_total)
        names = (self._names[place] for place in sorted(set[int]().union(*visible)))
        return [name for name in names if selection.covers(name)]


def _search(sources: list[str], pattern: str) -> list[int]:
    """The places in the sorted list that match."""
    prefix = pattern.partition(WILDCARD)[0]
    first, end = bisect_left(sources, prefix), bisect_left(sources, prefix + _PAST_ANY_CHARACTER)
    return [place for place in range(first, end) if matches(sources[place], pattern)]


def _total(found: list[list[int]]) -> int:
    return sum(map(len, found))
