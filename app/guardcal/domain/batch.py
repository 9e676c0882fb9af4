"""One request's scores, its outcome, and the stream that it joins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import msgspec
import numpy as np

from guardcal.domain.errors import GuardcalError
from guardcal.domain.names import StreamName
from guardcal.domain.panels import MemberScores
from guardcal.domain.policy import Flag, mirror
from guardcal.domain.stamps import Cutoffs
from guardcal.domain.times import HOUR_MICROS
from guardcal.stats.arrays import Bools, Floats, Ints

NO_TIME = np.iinfo(np.int64).min
LATE_AFTER_MICROS = HOUR_MICROS

FLAGGED_NOTHING = math.inf
"""Stands for an `applied_threshold` of null, whichever side the stream flags."""


class Details(msgspec.Struct, frozen=True, gc=False):
    """What a score may carry besides its number. The parser builds these directly."""

    id: str | None = None
    group: str | None = None
    tags: dict[str, str] | None = None


@dataclass(frozen=True)
class Batch:
    """Columns in the order sent."""

    stream: StreamName
    score: Floats
    observed: Ints
    """Microseconds, or NO_TIME."""
    attack: Bools
    details: Sequence[Details] | None
    digest: bytes
    """A hash of the request's content."""
    idempotency_key: str | None = None
    applied: float | None = None
    """What the guardrail compared these scores with, or FLAGGED_NOTHING. None if it did not say."""
    members: MemberScores | None = None
    """Set for a panel's requests, whose `score` is worked out as they are stored."""

    def only(self, positions: list[int]) -> "Batch":
        members = self.members
        return replace(
            self,
            score=self.score[positions],
            observed=self.observed[positions],
            attack=self.attack[positions],
            details=self.details and [self.details[i] for i in positions],
            members=members and MemberScores(members.names, members.values[positions]),
        )


@dataclass(frozen=True)
class Receipt:
    accepted: int
    duplicates: int
    late: int
    """Of those accepted, how many were backfill."""
    replayed: bool = False


@dataclass(frozen=True)
class Stored:
    receipt: Receipt
    stream_id: int


Outcome = Stored | GuardcalError


@dataclass(frozen=True)
class Head:
    """Where a stream has got to, and what it is serving."""

    stream_id: int
    last_seq: int
    newest_at: datetime | None
    """The time of its newest benign score."""
    last_score_at: datetime | None
    """When a benign score that was not backfill last arrived."""
    threshold: float | None
    flag: Flag
    cutoffs: Cutoffs | None = None
    members: tuple[str, ...] = ()
    """The names of a panel's members. Empty for a plain stream."""


def applied_risks(applied: Floats, flag: Flag) -> Floats:
    """Stored `applied_threshold`s as risks. Nothing passes FLAGGED_NOTHING, under either flag."""
    return np.where(applied == FLAGGED_NOTHING, FLAGGED_NOTHING, mirror(applied, flag))
