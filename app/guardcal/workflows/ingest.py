"""Storing several requests' scores in one transaction."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from guardcal.domain.access import ANONYMOUS, Caller
from guardcal.domain.batch import Batch, Head, Outcome, Receipt, Rows, Stored, append
from guardcal.domain.errors import GuardcalError, InvalidInputError
from guardcal.domain.names import StreamName
from guardcal.domain.panels import mismatch
from guardcal.domain.stream_limits import StreamLimits
from guardcal.stats.arrays import Ints
from guardcal.storage import streams
from guardcal.storage.db.database import Connection, Database
from guardcal.storage.db.shards import await_commits
from guardcal.storage.scores import write

Heads = dict[StreamName, Head]


def ingest(
    database: Database,
    batches: Sequence[Batch],
    clock: Callable[[], datetime],
    limits: StreamLimits,
    callers: Mapping[StreamName, Caller] | None = None,
) -> list[Outcome]:
    """An outcome for each batch. When this returns, the accepted scores are committed.

    `callers` says who would be creating each stream.
    """
    names = {batch.stream for batch in batches}
    refused: dict[StreamName, GuardcalError] = {}
    while True:
        with database.write() as connection:
            heads = streams.lock(connection, names)
            missing = names - heads.keys() - refused.keys()
            if not missing:
                # The time is read under the locks, so that arrival times rise with seq.
                known = [batch for batch in batches if batch.stream in heads]
                outcomes = iter(_store(connection, heads, known, clock()))
                return [next(outcomes) if b.stream in heads else refused[b.stream] for b in batches]
        # Streams are created with no stream locked, which keeps the order of locks.
        panels = {batch.stream for batch in batches if batch.members}
        creators = {name: (callers or {}).get(name, ANONYMOUS) for name in missing}
        with database.write() as connection:
            refused |= streams.ensure_all(connection, creators, clock(), limits, panels)


def _store(
    connection: Connection, heads: Heads, batches: Sequence[Batch], now: datetime
) -> list[Outcome]:
    keys = [(heads[b.stream].stream_id, b.idempotency_key or "") for b in batches]
    await_commits(connection, [head.stream_id for head in heads.values()])
    receipts = write.find_receipts(connection, {key for key in keys if key[1]})
    new_receipts: write.Receipts = {}
    taken = _taken_ids(connection, heads, batches)
    written: list[Rows] = []
    outcomes: list[Outcome] = []
    for batch, key in zip(batches, keys, strict=True):
        if earlier := receipts.get(key):
            outcomes.append(_replay(batch, heads[batch.stream], *earlier))
            continue
        if fault := mismatch(batch.stream, heads[batch.stream].members, batch.members):
            outcomes.append(fault)
            continue
        keep, late = _first_seen(batch, taken[batch.stream]), 0
        if len(keep):
            heads[batch.stream], rows = append(heads[batch.stream], batch, keep, now)
            written.append(rows)
            late = int(np.count_nonzero(rows.late))
        receipt = Receipt(len(keep), len(batch.score) - len(keep), late)
        if batch.idempotency_key:
            receipts[key] = new_receipts[key] = (batch.digest, receipt)
        outcomes.append(Stored(receipt, key[0], heads[batch.stream].last_seq))
    if written:
        write.add_scores(connection, written)
        streams.advance(connection, heads.values())
    write.add_receipts(connection, new_receipts, now)
    return outcomes


def _replay(batch: Batch, head: Head, digest: bytes, receipt: Receipt) -> Outcome:
    if digest != batch.digest:
        return InvalidInputError(
            "This Idempotency-Key was already used with a different body. "
            "Retry with the same bytes, or use a new key."
        )
    return Stored(replace(receipt, replayed=True), head.stream_id, head.last_seq)


def _taken_ids(
    connection: Connection, heads: Heads, batches: Sequence[Batch]
) -> defaultdict[StreamName, set[str]]:
    sent = defaultdict[StreamName, list[str]](list)
    for batch in batches:
        sent[batch.stream] += [d.id for d in batch.details or () if d.id]
    taken = defaultdict[StreamName, set[str]](set)
    for name, ids in sent.items():
        if ids:
            taken[name] = write.stored_ids(connection, heads[name].stream_id, ids)
    return taken


def _first_seen(batch: Batch, taken: set[str]) -> Ints:
    """The positions whose id, if they have one, is new. Those ids are then taken too."""
    if batch.details is None:
        return np.arange(len(batch.score))
    keep = []
    for position, details in enumerate(batch.details):
        if details.id not in taken:
            keep.append(position)
            if details.id:
                taken.add(details.id)
    return np.array(keep, np.int64)
