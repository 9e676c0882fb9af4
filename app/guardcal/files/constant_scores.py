"""Noticing a detector whose every score is the same, as when a program writes -1 for "none"."""

from collections import Counter
from collections.abc import Iterator, Sequence

from guardcal.files.sheet import quoted
from guardcal.stats.arrays import Floats
from guardcal.text.labels import all_the_same


class SamenessCheck:
    def __init__(self) -> None:
        self.first: dict[str | None, float] = {}
        self.counts: Counter[str | None] = Counter()
        self.varied: set[str | None] = set()

    def watch(self, detectors: Sequence[str | None], scores: Floats) -> None:
        if not self.varied.issuperset(detectors):
            self.counts.update(detectors)
            pairs = zip(detectors, scores.tolist(), strict=True)
            self.varied.update(d for d, score in pairs if self.first.setdefault(d, score) != score)

    def notes(self) -> Iterator[str]:
        for detector, score in self.first.items():
            if detector not in self.varied and self.counts[detector] > 1:
                yield all_the_same(score, detector and quoted(detector))
