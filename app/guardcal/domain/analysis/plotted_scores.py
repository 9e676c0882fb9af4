"""Some of a stream's benign scores, to be plotted in order."""

from dataclasses import dataclass

import numpy as np

from guardcal.domain.scores import Flags
from guardcal.stats.arrays import Floats, Ints


@dataclass(frozen=True)
class PlottedScores:
    """Parallel columns, as in `Scores`, but in the detector's own scale."""

    seq: Ints
    score: Floats
    time: Ints
    flagged: Flags

    def __len__(self) -> int:
        return len(self.seq)

    def count_through(self, seq: int) -> int:
        """How many of these scores have this seq or an earlier one."""
        return int(np.searchsorted(self.seq, seq, side="right"))
