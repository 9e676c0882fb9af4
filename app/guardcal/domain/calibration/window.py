"""The scores that calibration keeps at hand, brought up to date as new ones arrive."""

from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from guardcal.domain.scores import NO_GROUP, Flags, Scores
from guardcal.domain.times import to_micros
from guardcal.stats.arrays import Floats, Ints

RECENT_SIZE = 2_000
"""How many of the newest scores stand for the current traffic."""


def _no_ints() -> Ints:
    return np.empty(0, np.int64)


def _no_floats() -> Floats:
    return np.empty(0, np.float64)


@dataclass(frozen=True)
class Bounds:
    """Which benign scores a window may hold. It takes the newest `size`, backfill last."""

    size: int
    through: int = 0
    """The last seq taken in."""
    after: int = 0
    """The seq of the last restart."""
    restarted_at: datetime | None = None
    """Backfill from before this is the old traffic, whenever it arrives."""
    oldest_allowed: datetime | None = None


@dataclass(frozen=True)
class Window:
    """Columns ordered by time, then by seq."""

    seq: Ints = field(default_factory=_no_ints)
    risk: Floats = field(default_factory=_no_floats)
    time: Ints = field(default_factory=_no_ints)
    group: Ints | None = None
    """None saves the memory when no score has a group."""

    def __len__(self) -> int:
        return len(self.seq)

    def __getitem__(self, rows: slice | Ints) -> "Window":
        group = None if self.group is None else self.group[rows]
        return Window(self.seq[rows], self.risk[rows], self.time[rows], group)

    @property
    def nbytes(self) -> int:
        return len(self) * (24 if self.group is None else 32)

    def newest(self, count: int) -> "Window":
        return self[max(len(self) - count, 0) :]

    def then(self, other: "Window") -> "Window":
        groups = [
            np.broadcast_to(NO_GROUP, len(part)) if part.group is None else part.group
            for part in (self, other)
        ]
        return Window(
            np.concatenate([self.seq, other.seq]),
            np.concatenate([self.risk, other.risk]),
            np.concatenate([self.time, other.time]),
            None if self.group is None and other.group is None else np.concatenate(groups),
        )


@dataclass(frozen=True)
class Evidence:
    """Everything the step needs from a stream's past scores. It can be rebuilt from storage."""

    bounds: Bounds
    live: Window = field(default_factory=Window)
    late: Window = field(default_factory=Window)
    attacks: Floats = field(default_factory=_no_floats)
    recent_seq: Ints = field(default_factory=_no_ints)
    recent_risk: Floats = field(default_factory=_no_floats)
    flags: Flags = field(default_factory=lambda: np.empty(0, np.int8))
    """The stamps of the last `size` live scores, restarts or not."""

    @property
    def window(self) -> Window:
        spare = self.bounds.size - len(self.live)
        return self.late.newest(spare).then(self.live) if spare and len(self.late) else self.live

    @property
    def nbytes(self) -> int:
        arrays = (self.attacks, self.recent_seq, self.recent_risk, self.flags)
        return self.live.nbytes + self.late.nbytes + sum(array.nbytes for array in arrays)


def extend(evidence: Evidence, scores: Scores, bounds: Bounds, max_attacks: int) -> Evidence:
    live = scores.live()
    earliest_late = max(filter(None, (bounds.restarted_at, bounds.oldest_allowed)), default=None)
    restarted = bounds.after != evidence.bounds.after
    return Evidence(
        bounds=bounds,
        live=_roll(evidence.live, live, bounds, bounds.oldest_allowed, restarted),
        late=_roll(evidence.late, scores[scores.late], bounds, earliest_late, restarted),
        attacks=_last(evidence.attacks, scores.risk[scores.attack], max_attacks),
        recent_seq=_last(evidence.recent_seq, live.seq, RECENT_SIZE),
        recent_risk=_last(evidence.recent_risk, live.risk, RECENT_SIZE),
        flags=_last(evidence.flags, live.flagged, bounds.size),
    )


def _roll(
    window: Window, scores: Scores, bounds: Bounds, earliest: datetime | None, restarted: bool
) -> Window:
    if restarted:
        window = window[np.flatnonzero(window.seq > bounds.after)]
    scores = scores[int(np.searchsorted(scores.seq, bounds.after, side="right")) :]
    if len(scores):
        group = scores.group if scores.group.any() else None
        window = _merge(window, Window(scores.seq, scores.risk, scores.time, group), bounds.size)
    if earliest is not None and len(window) and window.time[0] < to_micros(earliest):
        # Indexing copies, so that the expired scores' memory is freed.
        window = window[np.flatnonzero(window.time >= to_micros(earliest))]
    return window


def _merge(old: Window, new: Window, size: int) -> Window:
    times = np.concatenate([old.time[-1:], new.time])
    if (times[1:] >= times[:-1]).all():
        return old.newest(size - len(new)).then(new.newest(size))
    both = old.then(new)
    return both[np.argsort(both.time, kind="stable")[-size:]]


def _last(old: np.ndarray, new: np.ndarray, count: int) -> np.ndarray:
    if not len(new):
        return old
    return np.concatenate([old[max(len(old) + len(new) - count, 0) :], new[-count:]])
