"""Noticing scores that only stand in for one, as when a program writes -1 for "none"."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from guardcal.files.sheet import quoted
from guardcal.stats.arrays import Floats
from guardcal.text.labels import all_the_same
from guardcal.text.numbers import counted


class PlaceholderCheck:
    def __init__(self) -> None:
        self.first: dict[str | None, float] = {}
        self.counts: Counter[str | None] = Counter()
        self.varied: set[str | None] = set()
        self.minus_one: Counter[str | None] = Counter()
        self.negative: set[str | None] = set()
        """Detectors with other negative scores, for which -1 is a score like any other."""

    def watch(self, detectors: Sequence[str | None], scores: Floats) -> None:
        self.minus_one.update(detectors[i] for i in np.flatnonzero(scores == -1).tolist())
        others = np.flatnonzero((scores < 0) & (scores != -1))
        self.negative.update(detectors[i] for i in others.tolist())
        if not self.varied.issuperset(detectors):
            self.counts.update(detectors)
            pairs = zip(detectors, scores.tolist(), strict=True)
            self.varied.update(d for d, score in pairs if self.first.setdefault(d, score) != score)

    def notes(self) -> Iterator[str]:
        for detector, score in self.first.items():
            if detector not in self.varied and self.counts[detector] > 1:
                yield all_the_same(score, detector and quoted(detector))
            elif (count := self.minus_one[detector]) and detector not in self.negative:
                of = f" of {quoted(detector)}" if detector else ""
                yield (
                    f"Read {counted(count, 'score')}{of} as -1, and no other is negative. If -1 "
                    "means no score, delete those rows: the false-alarm rate looks lower with them."
                )
