"""How batches join their streams: the order of their scores, and what is stamped on each.

NumPy takes about as long over ten scores as over a thousand, so many batches are worked as one.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

import numpy as np

from guardcal.domain.batch import LATE_AFTER_MICROS, NO_TIME, Batch, Details, Head
from guardcal.domain.names import StreamName
from guardcal.domain.policy import mirror
from guardcal.domain.scores import UNMEASURED, Flags
from guardcal.domain.stamps import level_stamps, members_flagging
from guardcal.domain.times import from_micros, to_micros
from guardcal.stats.arrays import Bools, Floats, Ints

Heads = dict[StreamName, Head]


@dataclass(frozen=True)
class StampedRows:
    """Batches as they are stored, one after another. Each column is null in every row or none."""

    starts: Ints
    """The first row of each batch."""
    received_at: datetime
    stream_id: Ints
    seq: Ints
    sent_seq: Ints
    score: Floats
    time: Ints
    attack: Bools
    late: Bools
    flagged: Flags
    details: Sequence[Details] | None
    applied: Floats | None
    levels: Ints | None
    members: Floats | None


def alike(heads: Heads, batches: Mapping[int, Batch]) -> Iterator[dict[int, Batch]]:
    """Groups that `append` can take. Taken in turn, they keep each stream's batches in order."""
    groups: dict[object, dict[int, Batch]] = {}
    joined: dict[int, object] = {}
    for place, batch in batches.items():
        head = heads[batch.stream]
        nulls = (head.threshold is None, batch.applied is None, batch.details is None)
        kind = (nulls, head.cutoffs, head.members)
        if joined.setdefault(head.stream_id, kind) != kind:
            yield from groups.values()
            groups, joined = {}, {head.stream_id: kind}
        groups.setdefault(kind, {})[place] = batch
    yield from groups.values()


def append(heads: Heads, batches: Sequence[Batch], now: datetime) -> StampedRows:
    """Number each batch's scores by time, and move `heads` on. None is empty, and all are `alike`.

    Equal times are shuffled, which keeps an export sorted by score from looking like drift.
    """
    counts = np.array([len(batch.score) for batch in batches])
    starts = counts.cumsum() - counts
    start = starts.repeat(counts)
    time = np.concatenate([batch.observed for batch in batches])
    time[time == NO_TIME] = to_micros(now)
    order = _by_time(batches, time, start)
    time = time[order]
    score = np.concatenate([batch.score for batch in batches])[order]
    attack = np.concatenate([batch.attack for batch in batches])[order]

    newest = np.maximum.reduceat(np.where(attack, NO_TIME, time), starts).tolist()
    met, late_before = [], []
    for batch, latest in zip(batches, newest, strict=True):
        met.append(head := heads[batch.stream])
        late_before.append(_late_before(head, now))
        heads[batch.stream] = _moved(head, len(batch.score), latest, late_before[-1], now)
    offset = np.array([head.last_seq + 1 for head in met]).repeat(counts) - start

    sent = [batch.members.values for batch in batches if batch.members]
    members, cutoffs = np.concatenate(sent)[order] if sent else None, met[0].cutoffs
    if members is not None and cutoffs:
        score = members_flagging(members, cutoffs)
    details = list(chain.from_iterable(batch.details or () for batch in batches))
    applied = [batch.applied for batch in batches]
    return StampedRows(
        starts=starts,
        received_at=now,
        stream_id=np.array([head.stream_id for head in met]).repeat(counts),
        seq=offset + np.arange(len(order)),
        sent_seq=offset + order,
        score=score,
        time=time,
        attack=attack,
        late=(time < np.array(late_before).repeat(counts)) & ~attack,
        flagged=_stamps(score, met, counts),
        details=[details[i] for i in order.tolist()] if details else None,
        applied=None if applied[0] is None else np.array(applied).repeat(counts),
        levels=level_stamps(score, cutoffs) if cutoffs and members is None else None,
        members=members,
    )


def _by_time(batches: Sequence[Batch], time: Ints, start: Ints) -> Ints:
    """An order that leaves each row in its own batch, whose first row is its `start`."""
    if ((time[1:] > time[:-1]) | (start[1:] > start[:-1])).all():
        return np.arange(len(time))
    places = chain.from_iterable(map(_shuffle, batches))
    shuffled: Ints = start + np.fromiter(places, np.int64, len(time))
    return shuffled[np.lexsort((time[shuffled], start))]


def _shuffle(batch: Batch) -> list[int]:
    """Seeded by the request's content, so that the same requests give the same stream anywhere."""
    # The digest as one number, in the words that NumPy would be slow to split it into.
    digits = batch.digest.lstrip(b"\0")[::-1]
    seed = np.frombuffer(digits + bytes(-len(digits) % 4), "<u4")
    # For an array, NumPy would hand the interpreter to another thread, once for every batch.
    places = list(range(len(batch.score)))
    np.random.Generator(np.random.PCG64(seed)).shuffle(places)
    return places


def _late_before(head: Head, now: datetime) -> int:
    if head.newest_at is None:
        return NO_TIME + 1
    # A time that is still to come is no measure of what is late.
    return to_micros(min(head.newest_at, now)) - LATE_AFTER_MICROS


def _moved(head: Head, count: int, latest: int, late_before: int, now: datetime) -> Head:
    """`latest` is the time of the batch's newest benign score, or NO_TIME."""
    newest_at, last_score_at = head.newest_at, head.last_score_at
    if latest >= late_before:
        newest_at, last_score_at = from_micros(max(latest, late_before + LATE_AFTER_MICROS)), now
    served = (head.threshold, head.flag, head.cutoffs, head.members)
    return Head(head.stream_id, head.last_seq + count, newest_at, last_score_at, *served)


def _stamps(score: Floats, heads: Sequence[Head], counts: Ints) -> Flags:
    if heads[0].members and heads[0].cutoffs:
        return (score > 0).view(np.int8)
    if heads[0].threshold is None:
        return np.full(len(score), UNMEASURED, np.int8)
    sign = np.array([mirror(1.0, head.flag) for head in heads]).repeat(counts)
    threshold = np.array([head.threshold for head in heads]).repeat(counts)
    return np.asarray(sign * score > sign * threshold, np.int8)
