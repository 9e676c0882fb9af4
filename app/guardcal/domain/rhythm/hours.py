"""Where each clock hour lies in a stream, so that an even sample of it can be read back.

Only seqs are kept. The scores stay in one place, where a removal reaches them.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from guardcal.domain.scores import Scores, Window
from guardcal.domain.times import HOUR_MICROS
from guardcal.stats.arrays import Ints

Span = tuple[int, int]
"""A first and a last seq."""

ReadSeqs = Callable[[Ints], Scores]
"""Gives those of the scores with these seqs that can be trusted."""


@dataclass(frozen=True)
class HourIndex:
    """Each hour that has had a score, numbered from 1970 in UTC, and its first score's seq."""

    numbers: tuple[int, ...] = ()
    firsts: tuple[int, ...] = ()

    def extended(self, scores: Scores) -> "HourIndex":
        if not len(scores) or (
            self.numbers and scores.time.max() // HOUR_MICROS <= self.numbers[-1]
        ):
            return self
        # A score that is a little out of order belongs to the hour in which it came.
        hour = np.maximum.accumulate(np.append(self.numbers[-1:] or -1, scores.time // HOUR_MICROS))
        new = np.flatnonzero(np.diff(hour))
        firsts = (*self.firsts, *scores.seq[new].tolist())
        return HourIndex((*self.numbers, *hour[new + 1].tolist()), firsts)

    def since(self, hour: int) -> "HourIndex":
        start = bisect_left(self.numbers, hour)
        return HourIndex(self.numbers[start:], self.firsts[start:]) if start else self

    def newest(self, count: int) -> "HourIndex":
        return HourIndex(self.numbers[-count:], self.firsts[-count:])

    def through(self, seq: int) -> "HourIndex":
        end = bisect_right(self.firsts, seq)
        return HourIndex(self.numbers[:end], self.firsts[:end])

    def spans(self) -> dict[int, Span]:
        """The first and last seq of each hour that is over, by its number."""
        ends = (first - 1 for first in self.firsts[1:])
        return dict(zip(self.numbers, zip(self.firsts, ends, strict=False), strict=False))

    @property
    def days(self) -> int:
        return len({number // 24 for number in self.numbers})


def sampled(spans: Iterable[Span], most: int, read: ReadSeqs) -> list[Window]:
    """Up to `most` evenly spaced scores from each span."""
    spans = list(spans)
    seqs = [
        np.linspace(first, last, min(last - first + 1, most)).round().astype(np.int64)
        for first, last in spans
    ]
    found = Window.of(read(np.sort(np.concatenate(seqs)))) if seqs else Window()
    ends = (np.searchsorted(found.seq, [first, last + 1]).tolist() for first, last in spans)
    return [found[start:end] for start, end in ends]
