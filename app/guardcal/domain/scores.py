"""Stored scores as the calibration step sees them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from guardcal.stats.arrays import Bools, Floats, Ints

Label = Literal["benign", "attack"]
Flags = NDArray[np.int8]

UNMEASURED = -1
"""In `Scores.flagged`: no threshold was being served when the score arrived."""

NO_GROUP = 0


@dataclass(frozen=True)
class Scores:
    """Parallel columns, in order of `seq`."""

    seq: Ints
    """Rises along the stream, with gaps where scores were filtered out or removed."""
    risk: Floats
    """The score, negated under `flag: below`, so that high is always risky."""
    time: Ints
    """When it was observed, in microseconds since 1970."""
    sent: Ints
    """Sorting by this gives the order in which the scores were sent, before shuffling."""
    flagged: Flags
    """1, 0 or UNMEASURED, against the threshold that was being served on arrival."""
    group: Ints
    """Equal for the scores of one group; NO_GROUP for a score without one."""
    attack: Bools
    late: Bools
    arrived: Ints
    """When the service stored it, in microseconds since 1970."""
    applied: Floats
    """The guardrail's threshold, as a risk: inf if it flagged nothing, NaN if it did not say."""
    levels: Ints | None = None
    """Like `flagged`, for a stream that has levels: see `stamps.level_flags`."""
    members: Floats | None = None
    """In a panel, a column of risks for each member."""

    def __len__(self) -> int:
        return len(self.seq)

    def __getitem__(self, rows: slice | Bools | Ints) -> "Scores":
        return Scores(*[c if c is None else c[rows] for c in vars(self).values()])  # type: ignore[arg-type]

    def without(self, hidden: Bools) -> "Scores":
        return self[~hidden] if hidden.any() else self

    def live(self) -> "Scores":
        """The benign scores that are not backfill."""
        return self.without(self.attack | self.late)

    def split(self, seq: int) -> tuple["Scores", "Scores"]:
        """Those up to and including this seq, and the rest."""
        place = int(np.searchsorted(self.seq, seq, side="right"))
        return self[:place], self[place:]


_COLUMN_TYPES = ("i8", "f8", "i8", "i8", "i1", "i8", "?", "?", "i8", "f8")
NO_SCORES = Scores(*(np.empty(0, kind) for kind in _COLUMN_TYPES))


def joined(parts: Sequence[Scores]) -> Scores:
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return Scores(*[c[0] if c[0] is None else np.concatenate(c) for c in columns])  # type: ignore[arg-type]


@dataclass(frozen=True)
class Window:
    """The columns that calibration keeps of benign scores, ordered by time and then by seq."""

    seq: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    risk: Floats = field(default_factory=lambda: np.empty(0, np.float64))
    time: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    group: Ints | None = None
    """None saves the memory when no score has a group."""
    members: Floats | None = None

    @classmethod
    def of(cls, scores: Scores) -> "Window":
        group = scores.group if scores.group.any() else None
        return cls(scores.seq, scores.risk, scores.time, group, scores.members)

    def __len__(self) -> int:
        return len(self.seq)

    def __getitem__(self, rows: slice | Bools | Ints) -> "Window":
        group = None if self.group is None else self.group[rows]
        members = None if self.members is None else self.members[rows]
        return Window(self.seq[rows], self.risk[rows], self.time[rows], group, members)

    @property
    def groups(self) -> Ints:
        return np.full(len(self), NO_GROUP) if self.group is None else self.group

    @property
    def nbytes(self) -> int:
        members = 0 if self.members is None else self.members.nbytes
        return members + len(self) * (24 if self.group is None else 32)

    def newest(self, count: int) -> "Window":
        return self[max(len(self) - count, 0) :]

    def then(self, other: "Window") -> "Window":
        grouped = self.group is not None or other.group is not None
        members = [part.members for part in (self, other) if part.members is not None]
        return Window(
            np.concatenate([self.seq, other.seq]),
            np.concatenate([self.risk, other.risk]),
            np.concatenate([self.time, other.time]),
            np.concatenate([self.groups, other.groups]) if grouped else None,
            np.concatenate(members) if members else None,
        )

    def without_groups(self, groups: tuple[int, ...]) -> "Window":
        return self if self.group is None or not groups else self[~np.isin(self.group, groups)]
