"""Noticing that one column of scores holds several detectors', which must not be pooled."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from guardcal.domain.errors import InvalidInputError
from guardcal.files.columns import listed, plain, suggests, words_in
from guardcal.files.numbers import looks_numeric
from guardcal.files.sheet import Sheet, quoted
from guardcal.stats.arrays import Floats, Ints

_MAYBE_DETECTOR = frozenset(
    {"model", "modelname", "classifier", "guardrail", "scanner", "evaluator"}
    | {"metric", "metricname", "scorename"}
)
# These have many requests each, so their rows differ by turn or by speaker with no harm done.
_WIDER_THAN_A_REQUEST = frozenset(
    {"user", "author", "customer", "tenant", "group", "session", "conversation", "thread", "chat"}
)
_REQUEST_WORDS = frozenset(
    {"id", "request", "req", "trace", "span", "run", "call", "message", "prompt", "sample", "case"}
)
_MOST_VALUES = 100
"""A column with more is not a list of metrics."""
_SAMPLED_ROWS = 4_000
_LEAST_EXPECTED = 7
"""If chance would repeat a value within a request this often, it gives none once in 1,000 files."""
_RETRIED_SHARE = 0.05
"""Of those expected repeats. A metric that was run twice on a few requests is still a metric."""
_ROUNDING = 0.002
"""How far from 1 a few probabilities add up, when each is printed to three places."""
_LINE = -1
"""In place of a column: the line of a JSON Lines file, which may hold a list of rows."""


@dataclass(frozen=True)
class _SampledRow:
    request_hash: int
    """The same for all the rows of a request, which are therefore sampled together."""
    request: Hashable
    cells: dict[int, str]


@dataclass
class _RequestSample:
    """The rows of some of the requests, as one column would identify them."""

    rows: list[_SampledRow] = field(default_factory=list)
    hashes_below: int = 2**32

    def add(
        self, keys: Sequence[str], streams: Sequence[Hashable], cells: dict[int, Sequence[str]]
    ) -> None:
        for row, key in enumerate(keys):
            if (
                key
                and (request_hash := zlib.crc32(key.encode(errors="replace"))) < self.hashes_below
            ):
                own = {column: values[row].strip() for column, values in cells.items()}
                self.rows.append(_SampledRow(request_hash, (hash(key), streams[row]), own))
                while len(self.rows) > _SAMPLED_ROWS:
                    self.hashes_below //= 2
                    self.rows = [
                        kept for kept in self.rows if kept.request_hash < self.hashes_below
                    ]


class MixtureCheck:
    """Refuses a file in which a spare column tells detectors apart, by its name or its pattern.

    The pattern is that a request has several rows, and never two with the same value. It may show
    only at the end of a file that is sorted by metric, so a sample of requests is kept till then.
    """

    def __init__(self) -> None:
        self.names: list[str] = []
        self.first_models: dict[int, str] = {}
        self.values: dict[int, dict[str, None]] = defaultdict(dict)
        self.samples: dict[int, _RequestSample] = defaultdict(_RequestSample)

    def check_names(self, sheet: Sheet, spare: Iterable[int]) -> None:
        """A `model` may be the guarded LLM or the detector, so only the user can say."""
        for column in (i for i in spare if plain(sheet.names[i]) in _MAYBE_DETECTOR):
            for row, cell in enumerate(map(str.strip, sheet.columns[column])):
                if cell and cell != (first := self.first_models.setdefault(column, cell)):
                    advice = detector_advice(sheet.names[column], first)
                    raise sheet.refusal(
                        row, column, f"differs from {quoted(first)} above it. {advice}"
                    )

    def watch(self, sheet: Sheet, spare: Iterable[int], streams: Sequence[Hashable]) -> None:
        """`streams` has, for each row, what already keeps its score apart from others."""
        self.names, cells = sheet.names, {}
        for column in spare:
            if len(values := self.values[column]) <= _MOST_VALUES:
                values |= dict.fromkeys(map(str.strip, dict.fromkeys(sheet.columns[column])))
            if len(values) <= _MOST_VALUES:
                cells[column] = sheet.columns[column]
        if not cells:
            return
        for column, keys in enumerate(sheet.columns):
            if _may_name_a_request(sheet.names[column], keys):
                self.samples[column].add(keys, streams, cells)
        if len(set(sheet.lines)) < len(sheet.lines):
            self.samples[_LINE].add(list(map(str, sheet.lines)), streams, cells)

    def few_valued(self, spare: Iterable[int]) -> list[int]:
        """Those that could still be a list of metrics, by the rows watched so far."""
        return [column for column in spare if len(self.values[column]) <= _MOST_VALUES]

    def conclude(self) -> None:
        few = [i for i, values in self.values.items() if 1 < len(values) <= _MOST_VALUES]
        for key in sorted(self.samples, key=self._is_time):
            rows = self.samples[key].rows
            if found := [i for i in few if _splits_requests(rows, i, self._is_time(key))]:
                column = max(found, key=lambda i: len(self.values[i]))
                name, values = self.names[column], list(self.values[column])
                request = "line" if key == _LINE else quoted(self.names[key])
                raise InvalidInputError(
                    f"the column {quoted(name)} seems to tell several metrics apart: one {request} "
                    f"has a row for each of {listed(values)}, and one threshold cannot serve them "
                    f"all. {detector_advice(name, values[0])}"
                )

    def _is_time(self, key: int) -> bool:
        return key != _LINE and suggests(self.names[key], "time")


class ClassesCheck:
    """Refuses lines that each list a classifier's probability for every class, the safe one too."""

    def __init__(self) -> None:
        self.lines = self.whole = 0

    def watch(self, lines: Ints, detectors: Sequence[str | None], scores: Floats) -> None:
        _, line, sizes = np.unique(lines, return_inverse=True, return_counts=True)
        self.lines += len(sizes)
        if sizes.max() > 1 and len(set(detectors)) == 1:
            whole = (sizes > 1) & (abs(np.bincount(line, scores) - 1) < _ROUNDING)
            self.whole += int(whole.sum())

    def conclude(self) -> None:
        # Not all, since the end of a sheet may cut a line in two.
        if self.lines > 2 and self.whole > 0.9 * self.lines:
            raise InvalidInputError(
                "the scores on each line add up to 1, so they are one request's probabilities for "
                "every class. Keep the risky class: by its name, as with --where label=INJECTION "
                "--ignore label, or by its place in the list, as with --score-column score.1."
            )


def detector_advice(name: str, value: str) -> str:
    column = quoted(name)
    return (
        f"If these are detectors, pass --detector-column {column}, or keep one with "
        f"--where {quoted(f'{name}={value}')}; if not, --ignore {column} or --tag {column}."
    )


def _may_name_a_request(name: str, cells: Sequence[str]) -> bool:
    """Plain numbers need a name that says so: a counter may start afresh with each topic."""
    words = words_in(name)
    if _REQUEST_WORDS.intersection(words[-1:]) and words[-1] != "id":
        return True
    if _WIDER_THAN_A_REQUEST.intersection(words) and not _REQUEST_WORDS.intersection(words[:-1]):
        return False
    if _REQUEST_WORDS.intersection(words) or suggests(name, "time"):
        return True
    return not looks_numeric(next(filter(None, cells), ""))


def _splits_requests(rows: Sequence[_SampledRow], column: int, by_time: bool) -> bool:
    requests = Counter(row.request for row in rows)
    values = Counter(row.cells.get(column, "") for row in rows)
    if len(values) < 2 or len(requests) < len(values):
        return False
    repeats = _pairs(Counter((row.request, row.cells.get(column, "")) for row in rows).values())
    complete = sum(size == len(values) for size in requests.values()) / len(requests)
    if complete == 1 and not repeats:
        return True
    expected = _pairs(requests.values()) * _pairs(values.values()) / _pairs([len(rows)])
    # Separate requests often share a time, so it is evidence only if most times have every value.
    unlikely = expected >= _LEAST_EXPECTED and repeats <= _RETRIED_SHARE * expected
    return unlikely and (complete > 0.5 or not by_time)


def _pairs(sizes: Collection[int]) -> int:
    return sum(size * (size - 1) // 2 for size in sizes)
