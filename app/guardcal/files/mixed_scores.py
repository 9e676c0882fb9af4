"""Noticing from the scores themselves that those taken as one detector's on benign traffic are not.

`mixed_detectors` needs requests that it can recognise. This does not, and so is less sure.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from guardcal.domain.errors import InvalidInputError
from guardcal.files.columns import listed, plain, words_in
from guardcal.files.mixed_detectors import detector_advice
from guardcal.files.numbers import looks_numeric
from guardcal.files.sheet import quoted
from guardcal.stats.arrays import Floats

_SAMPLED_ROWS = 4_000
_LEAST_SCORES = 20
"""With fewer for a value, its scores could lie apart from the rest by chance."""
_BULK = (0.1, 0.9)
_LONGEST_VALUE = 200
# What the long layouts of pandas, MLflow, Langfuse, LangSmith and Phoenix call their metrics.
_MAYBE_METRIC = frozenset(
    {"name", "key", "variable", "check", "scorer", "annotationname", "feedbackkey", "evalname"}
)
# A verdict follows from the score, so it splits any file into high and low.
_VERDICT_WORDS = frozenset(
    {"flag", "flagged", "blocked", "verdict", "action", "decision", "passed", "valid"}
    | {"pred", "predicted", "prediction"}
)


@dataclass(frozen=True)
class _Drawn:
    lot: float
    stream: Hashable
    score: float
    cells: dict[str, str]


class PopulationCheck:
    """Holds a random sample of the benign rows, and splits it by each spare column."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.sample: list[_Drawn] = []

    def watch(
        self, scores: Floats, streams: Sequence[Hashable], spare: Mapping[str, Sequence[str]]
    ) -> None:
        lots = self.random.random(len(scores))
        last = self.sample[-1].lot if len(self.sample) == _SAMPLED_ROWS else 1
        rows = np.flatnonzero(lots < last)
        for row in rows[np.argsort(lots[rows])[:_SAMPLED_ROWS]].tolist():
            cells = {name: own[row][:_LONGEST_VALUE].strip() for name, own in spare.items()}
            self.sample.append(_Drawn(lots[row], streams[row], scores[row], cells))
        self.sample = sorted(self.sample, key=lambda drawn: drawn.lot)[:_SAMPLED_ROWS]

    def conclude(self, labelled: bool) -> Iterator[str]:
        """A warning for each sign of a mixture. Two signs in one column are a refusal."""
        for name in dict.fromkeys(name for drawn in self.sample for name in drawn.cells):
            if _VERDICT_WORDS.intersection(words_in(name)):
                continue
            values = sorted({drawn.cells.get(name, "") for drawn in self.sample})
            if not labelled and {"attack", "benign"} <= set(map(str.casefold, values)):
                raise InvalidInputError(
                    f"the column {quoted(name)} says that some rows are attacks, and they would "
                    f"count as benign. Pass --label-column {quoted(name)}, or if it is the "
                    f"detector's own verdict, --ignore {quoted(name)}."
                )
            if len(values) <= 2 or not all(map(looks_numeric, filter(None, values))):
                yield from self._split_by(name, labelled)

    def _split_by(self, name: str, labelled: bool) -> Iterator[str]:
        streams = [bulks for bulks in self._bulks(name) if len(bulks) > 1]
        metric = plain(name.rpartition(".")[2]) in _MAYBE_METRIC
        for bulks in streams:
            low, high = min(bulks, key=lambda v: bulks[v][1]), max(bulks, key=lambda v: bulks[v][0])
            if bulks[low][1] < bulks[high][0]:
                apart = (
                    f"scores differ by {quoted(name)}: most are {_span(bulks[low])} for "
                    f"{quoted(low)}, and {_span(bulks[high])} for {quoted(high)}."
                )
                if metric:
                    raise InvalidInputError(f"the {apart} {detector_advice(name, low)}")
                truth = "" if labelled else " If it says which are attacks, pass --label-column."
                yield f"The pooled {apart}{truth} {detector_advice(name, low)}"
                return
        if metric and streams:
            values = sorted(streams[0])
            yield (
                f"Pooled the scores whose {quoted(name)} is {listed(values)}. "
                f"{detector_advice(name, values[0])}"
            )

    def _bulks(self, name: str) -> Iterator[dict[str, Floats]]:
        """For each stream, where most scores lie with each common value of the column."""
        streams: dict[Hashable, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for drawn in self.sample:
            streams[drawn.stream][drawn.cells.get(name, "")].append(drawn.score)
        for values in streams.values():
            yield {v: np.quantile(s, _BULK) for v, s in values.items() if len(s) >= _LEAST_SCORES}


def _span(bulk: Floats) -> str:
    return f"{bulk[0]:.3g} to {bulk[1]:.3g}"
