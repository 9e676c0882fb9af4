"""Stored scores as the calibration step sees them."""

from dataclasses import dataclass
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
    """Microseconds since 1970."""
    sent: Ints
    """Sorting by this gives the order in which the scores were sent, before shuffling."""
    flagged: Flags
    """1, 0 or UNMEASURED, against the threshold that was being served on arrival."""
    group: Ints
    """Equal for the scores of one group; NO_GROUP for a score without one."""
    attack: Bools
    late: Bools

    def __len__(self) -> int:
        return len(self.seq)

    def __getitem__(self, rows: slice | Bools | Ints) -> "Scores":
        return Scores(*(column[rows] for column in vars(self).values()))

    def live(self) -> "Scores":
        """What the monitors watch: benign scores that are not backfill."""
        hidden = self.attack | self.late
        return self[~hidden] if hidden.any() else self
