"""What is noted on a score as it arrives: which of the served thresholds it passed.

The main threshold's verdict has a column of its own. A stream's levels share one integer, with two
bits for each in name order, beneath a checksum that says which levels those were.
"""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from guardcal.domain.policy import MAX_LEVELS, Flag
from guardcal.domain.scores import UNMEASURED, Flags
from guardcal.stats.arrays import Bools, Floats, Ints

_BITS = 2 * MAX_LEVELS
_MEASURED, _PASSED = 2, 1


@dataclass(frozen=True)
class Cutoffs:
    """The thresholds served for a stream's levels or a panel's members, in name order."""

    thresholds: tuple[float | None, ...]
    flags: tuple[Flag, ...]
    checksum: int = 0


def checksum_of(budgets: Mapping[str, float]) -> int:
    """Small enough for the stamp to fit a signed 32-bit column, and never 0."""
    return zlib.crc32(json.dumps(budgets, sort_keys=True).encode()) >> (_BITS + 1) | 1


def beyond(score: Floats, threshold: float, flag: Flag) -> Bools:
    return score > threshold if flag == "above" else score < threshold


def level_stamps(score: Floats, levels: Cutoffs) -> Ints:
    stamps = np.full(len(score), levels.checksum << _BITS)
    for place, (threshold, flag) in enumerate(zip(levels.thresholds, levels.flags, strict=True)):
        if threshold is not None:
            stamps |= (_MEASURED | beyond(score, threshold, flag)) << 2 * place
    return stamps


def level_flags(stamps: Ints, budgets: Mapping[str, float], level: str) -> Flags:
    """Like `Scores.flagged`. A score that met other levels than these is unmeasured."""
    bits = stamps >> 2 * sorted(budgets).index(level)
    measured = (stamps >> _BITS == checksum_of(budgets)) & (bits & _MEASURED != 0)
    return np.where(measured, bits & _PASSED, UNMEASURED).astype(np.int8)


def members_flagging(scores: Floats, members: Cutoffs) -> Floats:
    """For each request, which is a row, how many members flag it."""
    count = np.zeros(len(scores))
    for column, threshold, flag in zip(scores.T, members.thresholds, members.flags, strict=True):
        if threshold is not None:
            count += beyond(column, threshold, flag)
    return count
