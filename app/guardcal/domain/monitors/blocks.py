"""Feeding scores to the drift CUSUMs, which take whole blocks, however the requests were cut."""

from dataclasses import dataclass

import numpy as np

from guardcal.domain.monitors.cusums import LOOKBACK, Onset, Run
from guardcal.domain.monitors.protocol import Moment
from guardcal.domain.scores import NO_GROUP, Scores
from guardcal.domain.times import from_micros
from guardcal.stats.arrays import Floats
from guardcal.stats.drift.cusum import BLOCK
from guardcal.stats.drift.dispersion import unsorted


@dataclass(frozen=True)
class Leftover:
    """The latest scores, among which a change's first one is looked for.

    The last `len(waiting)` of them do not make a whole block yet.
    """

    seq: tuple[int, ...] = ()
    time: tuple[int, ...] = ()
    risk: tuple[float, ...] = ()
    waiting: tuple[float, ...] = ()
    """The risks that do not make a whole block yet, in the order sent."""
    group: tuple[int, ...] = ()
    """The groups of the waiting scores."""


class Blocks:
    """A cursor over the leftover scores followed by new ones."""

    def __init__(self, leftover: Leftover, scores: Scores) -> None:
        self._start = len(leftover.risk) - len(leftover.waiting)
        groups = np.array((NO_GROUP,) * self._start + leftover.group, np.int64)
        self._run = Run(
            np.concatenate((np.array(leftover.seq, np.int64), scores.seq)),
            np.concatenate((np.array(leftover.time, np.int64), scores.time)),
            np.concatenate((leftover.risk, scores.risk)),
            np.concatenate((groups, scores.group)),
        )
        self._as_sent = np.concatenate((leftover.waiting, scores.risk[scores.sent.argsort()]))

    def __bool__(self) -> bool:
        return len(self._as_sent) >= BLOCK

    def peek(self, most: int) -> tuple[Run, Floats]:
        """The next whole blocks, and their risks in the order that shows any clustering."""
        count = min(len(self._as_sent) // BLOCK * BLOCK, most)
        ahead = self._run[self._start : self._start + count]
        return ahead, unsorted(self._as_sent[:count], ahead.risk)

    def take(self, blocks: int) -> Run:
        count = blocks * BLOCK
        self._start, self._as_sent = self._start + count, self._as_sent[count:]
        return self._run[self._start - count : self._start]

    @property
    def taken(self) -> Run:
        """Everything before the cursor."""
        return self._run[: self._start]

    @property
    def here(self) -> Moment:
        return moment_of(self._run.mark(self._start, 0))

    def leftover(self) -> Leftover:
        kept = self._run[max(self._start - LOOKBACK + BLOCK, 0) :]
        columns = (kept.seq, kept.time, kept.risk, self._as_sent, self._run.group[self._start :])
        return Leftover(*(tuple(column.tolist()) for column in columns))


def moment_of(onset: Onset) -> Moment:
    _, seq, time = onset
    return Moment(seq, from_micros(time))
