"""Sums of a stream's benign scores by the hour, and the statuses that it passed through."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from guardcal.domain.batch import FLAGGED_NOTHING
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.policy import Flag
from guardcal.domain.scores import UNMEASURED
from guardcal.domain.times import HOUR_MICROS, from_micros
from guardcal.stats.arrays import Bools, Floats, Ints
from guardcal.stats.histogram import Histogram, combined, histogram_of

HOUR = timedelta(hours=1)

NOT_REPORTED = -np.inf
"""In `CountedScores.applied`: the post had no `applied_threshold`."""


@dataclass(frozen=True)
class TimeRange:
    """`since` is inclusive and `until` is not. None leaves that end open."""

    since: datetime | None = None
    until: datetime | None = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.since >= self.until:
            raise InvalidInputError("since: must be before until.")

    def holds(self, time: datetime) -> bool:
        return (not self.since or self.since <= time) and (not self.until or time < self.until)


ALL_TIME = TimeRange()


class Counts(NamedTuple):
    """Late scores are only in `scores`: no guardrail judged them by the threshold of the day."""

    scores: int = 0
    measured: int = 0
    """Those that arrived while a threshold was served. It flagged `flagged` of them."""
    flagged: int = 0
    reported: int = 0
    """Those posted with an `applied_threshold`."""
    reported_above: int = 0
    """Both sides are kept, since a new stream's scores are stored before its `flag` is known."""
    reported_below: int = 0

    def reported_flags(self, flag: Flag) -> int:
        return self.reported_above if flag == "above" else self.reported_below


@dataclass(frozen=True)
class Totals:
    """One hour's benign scores, which all lie from `first_seq` to `last_seq`."""

    first_seq: int
    last_seq: int
    counts: Counts
    histogram: Histogram


Hours = dict[datetime, Totals]
"""By the start of the hour in which the scores were observed."""


class CountedScores(NamedTuple):
    """The columns that totals are made from."""

    seq: Ints
    time: Ints
    score: Floats
    applied: Floats
    flagged: Ints
    late: Bools


@dataclass(frozen=True)
class StatusChange:
    """What was served from `at`. Two are equal if they have the same status and promise."""

    version: int = field(compare=False)
    at: datetime = field(compare=False)
    status: str
    reason: str | None
    flag: Flag
    budget: float
    confidence: float


def start_of_hour(time: datetime) -> datetime:
    return time.replace(minute=0, second=0, microsecond=0)


def hours_of(scores: CountedScores) -> Hours:
    hour = scores.time // HOUR_MICROS
    order = np.argsort(hour, kind="stable")
    hours, starts = np.unique(hour[order], return_index=True)
    return {
        from_micros(number * HOUR_MICROS): _totals(CountedScores._make(c[rows] for c in scores))
        for number, rows in zip(hours, np.split(order, starts)[1:], strict=True)
    }


def _totals(scores: CountedScores) -> Totals:
    live = ~scores.late
    reported = live & (scores.applied != NOT_REPORTED)
    compared = reported & (scores.applied != FLAGGED_NOTHING)
    counts = Counts(
        scores=len(scores.seq),
        measured=int((live & (scores.flagged != UNMEASURED)).sum()),
        flagged=int((live & (scores.flagged == 1)).sum()),
        reported=int(reported.sum()),
        reported_above=int((compared & (scores.score > scores.applied)).sum()),
        reported_below=int((compared & (scores.score < scores.applied)).sum()),
    )
    return Totals(int(scores.seq.min()), int(scores.seq.max()), counts, histogram_of(scores.score))


def sum_of(parts: Iterable[Totals]) -> Counts:
    return Counts(*map(sum, zip(*(part.counts for part in parts), strict=True)))


def plus(one: Totals | None, other: Totals) -> Totals:
    if one is None:
        return other
    seqs = min(one.first_seq, other.first_seq), max(one.last_seq, other.last_seq)
    return Totals(*seqs, sum_of([one, other]), combined([one.histogram, other.histogram]))


def minus(whole: Totals, part: Totals) -> Totals | None:
    """None if nothing is left, or if `part` was never in it because its hour had expired."""
    counts = Counts(*(have - gone for have, gone in zip(whole.counts, part.counts, strict=True)))
    if counts.scores == 0 or min(counts) < 0:
        return None
    taken = Histogram(part.histogram.values, -part.histogram.counts)
    return Totals(whole.first_seq, whole.last_seq, counts, combined([whole.histogram, taken]))


def changes_among(
    versions: Sequence[StatusChange], last: StatusChange | None
) -> list[StatusChange]:
    """The versions whose status or promise differs from that of the one before."""
    return [new for old, new in zip([last, *versions], versions, strict=False) if new != old]
