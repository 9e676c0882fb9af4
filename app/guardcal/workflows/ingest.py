"""Storing several requests' scores in one transaction."""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

import numpy as np

from guardcal.domain.access import ANONYMOUS, Caller
from guardcal.domain.appending import Heads, alike, append
from guardcal.domain.batch import Batch, Head, Outcome, Receipt, Stored
from guardcal.domain.errors import GuardcalError, InvalidInputError, NotFoundError
from guardcal.domain.names import StreamName
from guardcal.domain.panels import MemberScores, mismatch, panel_of
from guardcal.domain.stream_limits import StreamLimits
from guardcal.storage import streams
from guardcal.storage.db.database import Connection, Database
from guardcal.storage.db.shards import await_commits, enlist
from guardcal.storage.scores import write

Ids = defaultdict[StreamName, set[str]]
Sent = list[MemberScores | None]
"""For each of a stream's batches, its members' scores if it was posted to a panel."""


def ingest(
    database: Database,
    batches: Sequence[Batch],
    clock: Callable[[], datetime],
    limits: StreamLimits,
    callers: Mapping[StreamName, Caller] | None = None,
    repeating: Container[StreamName] = (),
) -> list[Outcome]:
    """An outcome for each batch. When this returns, the accepted scores are committed.

    `callers` says who would be creating each stream. Looking ids up costs half as much as storing
    them, so it is done only for the streams that are known to be `repeating` ids. If the unique
    index refuses another's, the transaction is run again with every id looked up.
    """
    try:
        return _ingest(database, batches, clock, limits, callers, repeating)
    except write.AlreadyStoredError:
        return _ingest(database, batches, clock, limits, callers, {b.stream for b in batches})


def _ingest(
    database: Database,
    batches: Sequence[Batch],
    clock: Callable[[], datetime],
    limits: StreamLimits,
    callers: Mapping[StreamName, Caller] | None,
    repeating: Container[StreamName],
) -> list[Outcome]:
    names = {batch.stream for batch in batches}
    refused: dict[StreamName, GuardcalError] = {}
    while True:
        with database.write() as connection:
            heads = streams.lock(connection, names)
            missing = names - heads.keys() - refused.keys()
            if not missing:
                known = [batch for batch in batches if batch.stream in heads]
                stream_ids = [head.stream_id for head in heads.values()]
                await_commits(connection, stream_ids)
                enlist(connection, stream_ids)
                taken = _taken_ids(connection, heads, [b for b in known if b.stream in repeating])
                # The time is read under the locks, so that arrival times rise with seq.
                outcomes = iter(_store(connection, heads, known, taken, clock()))
                return [next(outcomes) if b.stream in heads else refused[b.stream] for b in batches]
        # Streams are created with no stream locked, which keeps the order of locks.
        sent = defaultdict[StreamName, Sent](list)
        for batch in batches:
            sent[batch.stream].append(batch.members)
        creators = {name: (callers or {}).get(name, ANONYMOUS) for name in missing}
        with database.write() as connection:
            refused |= streams.ensure_all(
                connection, creators, clock(), limits, partial(_vet, sent)
            )


def _vet(sent: Mapping[StreamName, Sent], name: StreamName, members: list[str]) -> None:
    """Refuse to create a stream that would store nothing: a panel's would fix its members."""
    if not members and any(sent[name]):
        panel = panel_of(name.detector)
        raise NotFoundError(
            f"There is no panel {panel}. Define it under `panels:` in the fleet file, "
            f"or with PUT /v1/panels/{panel}."
        )
    faults = [fault for scores in sent[name] if (fault := mismatch(name, members, scores))]
    if len(faults) == len(sent[name]):
        raise faults[0]


def _store(
    connection: Connection, heads: Heads, batches: Sequence[Batch], taken: Ids, now: datetime
) -> list[Outcome]:
    """Dictionaries here go by a batch's place in the list."""
    met = [heads[batch.stream] for batch in batches]
    keys = [(h.stream_id, b.idempotency_key or "") for h, b in zip(met, batches, strict=True)]
    receipts = write.find_receipts(connection, {key for key in keys if key[1]})
    outcomes: dict[int, Outcome] = {}
    kept: dict[int, Batch] = {}
    first_use: dict[write.ReceiptKey, int] = {}
    for place, (batch, head, key) in enumerate(zip(batches, met, keys, strict=True)):
        if key in receipts or key in first_use:
            continue
        if fault := mismatch(batch.stream, head.members, batch.members):
            outcomes[place] = fault
            continue
        kept[place] = _without_repeats(batch, taken[batch.stream])
        if batch.idempotency_key:
            first_use[key] = place
    late = _write(
        connection, heads, {p: batch for p, batch in kept.items() if len(batch.score)}, now
    )
    new: write.Receipts = {}
    for place, batch in kept.items():
        accepted = len(batch.score)
        receipt = Receipt(accepted, len(batches[place].score) - accepted, late.get(place, 0))
        outcomes[place] = Stored(receipt, met[place].stream_id)
        if batch.idempotency_key:
            new[keys[place]] = (batch.digest, receipt)
    write.add_receipts(connection, new, now)
    receipts |= new
    return [
        outcomes.get(place) or _replay(batch, met[place], *receipts[keys[place]])
        for place, batch in enumerate(batches)
    ]


def _write(
    connection: Connection, heads: Heads, batches: Mapping[int, Batch], now: datetime
) -> dict[int, int]:
    """Gives the number of late scores in each."""
    written, late = [], dict[int, int]()
    for group in alike(heads, batches):
        written.append(rows := append(heads, list(group.values()), now))
        late.update(zip(group, np.add.reduceat(rows.late, rows.starts).tolist(), strict=True))
    if written:
        write.add_scores(connection, written)
        streams.advance(connection, heads.values())
    return late


def _replay(batch: Batch, head: Head, digest: bytes, receipt: Receipt) -> Outcome:
    if digest != batch.digest:
        return InvalidInputError(
            "This Idempotency-Key was already used with a different body. "
            "Retry with the same bytes, or use a new key."
        )
    return Stored(replace(receipt, replayed=True), head.stream_id)


def _taken_ids(connection: Connection, heads: Heads, batches: Sequence[Batch]) -> Ids:
    sent = defaultdict[StreamName, list[str]](list)
    for batch in batches:
        sent[batch.stream] += [d.id for d in batch.details or () if d.id]
    taken = Ids(set)
    for name, ids in sent.items():
        if ids:
            taken[name] = write.stored_ids(connection, heads[name].stream_id, ids)
    return taken


def _without_repeats(batch: Batch, taken: set[str]) -> Batch:
    """The scores whose id, if they have one, is new. Those ids are then taken too."""
    ids = [details.id for details in batch.details or () if details.id]
    if len(new := set(ids)) == len(ids) and new.isdisjoint(taken):
        taken |= new
        return batch
    keep = []
    for position, details in enumerate(batch.details or ()):
        if details.id not in taken:
            keep.append(position)
            if details.id:
                taken.add(details.id)
    return batch.only(keep)
