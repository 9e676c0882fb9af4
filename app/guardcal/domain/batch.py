"""One request's scores, and the order in which they join a stream."""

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
from guardcal.domain.scores import UNMEASURED, Flags
from guardcal.domain.stamps import Cutoffs, beyond, level_stamps, members_flagging
from guardcal.domain.times import from_micros, to_micros
from guardcal.stats.arrays import Bools, Floats, Ints

NO_TIME = np.iinfo(np.int64).min
LATE_AFTER_MICROS = 3_600_000_000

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
    last_seq: int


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
    """Their names, if it is a panel's stream."""


@dataclass(frozen=True)
class Rows:
    """A batch as it is stored: numbered, stamped, and in the stream's order."""

    stream_id: int
    received_at: datetime
    seq: Ints
    sent_seq: Ints
    score: Floats
    time: Ints
    attack: Bools
    late: Bools
    flagged: Flags
    details: Sequence[Details] | None
    applied: float | None = None
    levels: Ints | None = None
    members: Floats | None = None


def append(head: Head, batch: Batch, keep: Ints, now: datetime) -> tuple[Head, Rows]:
    """Number the batch's `keep` positions: by time, with equal times shuffled.

    The shuffle keeps an export sorted by score from looking like drift. Its seed is the
    request's content, so that the same requests give the same stream anywhere.
    """
    observed = batch.observed[keep]
    time = np.where(observed == NO_TIME, to_micros(now), observed)
    order = _by_time(time, batch.digest)
    time, chosen = time[order], keep[order]
    score, attack = batch.score[chosen], batch.attack[chosen]
    newest = NO_TIME + LATE_AFTER_MICROS if head.newest_at is None else to_micros(head.newest_at)
    # A time that is still to come is no measure of what is late.
    newest = min(newest, to_micros(now))
    late = (time < newest - LATE_AFTER_MICROS) & ~attack
    first, cutoffs = head.last_seq + 1, head.cutoffs
    members = None if batch.members is None else batch.members.values[chosen]
    if members is not None and cutoffs:
        score = members_flagging(members, cutoffs)
    rows = Rows(
        stream_id=head.stream_id,
        received_at=now,
        seq=np.arange(first, first + len(keep)),
        sent_seq=first + order,
        score=score,
        time=time,
        attack=attack,
        late=late,
        flagged=_stamp(score, head),
        details=batch.details and [batch.details[i] for i in chosen.tolist()],
        applied=batch.applied,
        levels=level_stamps(score, cutoffs) if cutoffs and members is None else None,
        members=members,
    )
    live = time[~(attack | late)]
    moved = replace(
        head,
        last_seq=head.last_seq + len(keep),
        newest_at=from_micros(max(newest, live[-1])) if len(live) else head.newest_at,
        last_score_at=now if len(live) else head.last_score_at,
    )
    return moved, rows


def applied_risks(applied: Floats, flag: Flag) -> Floats:
    """Stored `applied_threshold`s as risks. Nothing passes FLAGGED_NOTHING, under either flag."""
    return np.where(applied == FLAGGED_NOTHING, FLAGGED_NOTHING, mirror(applied, flag))


def _by_time(time: Ints, digest: bytes) -> Ints:
    if len(time) < 2:
        return np.arange(len(time))
    shuffled = np.random.default_rng(int.from_bytes(digest)).permutation(len(time))
    return shuffled[np.argsort(time[shuffled], kind="stable")]


def _stamp(score: Floats, head: Head) -> Flags:
    if head.members and head.cutoffs:
        return (score > 0).view(np.int8)
    if head.threshold is None:
        return np.full(len(score), UNMEASURED, np.int8)
    return beyond(score, head.threshold, head.flag).view(np.int8)
