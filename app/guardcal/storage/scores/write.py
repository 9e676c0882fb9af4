"""Adding scores, and the receipts that make a repeated request count once."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np
import psycopg
import sqlalchemy as sa

from guardcal.domain.appending import StampedRows
from guardcal.domain.batch import Details, Receipt
from guardcal.domain.scores import UNMEASURED
from guardcal.domain.times import to_micros
from guardcal.stats.arrays import Floats
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import each_of, is_sqlite, unnested
from guardcal.storage.db.tables import receipts, scores
from guardcal.storage.scores import pgcopy

ReceiptKey = tuple[int, str]
"""A stream's id and an Idempotency-Key."""
Receipts = dict[ReceiptKey, tuple[bytes, Receipt]]

_COLUMNS = (
    "stream_id, seq, sent_seq, score, observed_at, received_at, label, late, flagged, applied, "
    'levels, members, id, "group", tags'
)
_RECEIPT_COLUMNS = "stream_id, accepted, duplicates, late, created_at, idempotency_key, digest"
_RECEIPT_KEY = sa.tuple_(receipts.c.stream_id, receipts.c.idempotency_key)
_RECEIPTS = sa.select(receipts).where(_RECEIPT_KEY.in_(sa.bindparam("keys", expanding=True)))
_sought = unnested(ids=sa.BigInteger(), keys=sa.Text())
_MANY_RECEIPTS = sa.select(receipts).where(_RECEIPT_KEY.in_(sa.select(*_sought.c)))
_json = msgspec.json.Encoder().encode


class AlreadyStoredError(Exception):
    """One of the scores has an id that its stream holds. The transaction is spoilt."""


def find_receipts(connection: Connection, keys: Collection[ReceiptKey]) -> Receipts:
    if not keys:
        return {}
    if is_sqlite(connection) or len(keys) == 1:
        rows = connection.execute(_RECEIPTS, {"keys": list(keys)})
    else:
        ids, texts = zip(*keys, strict=True)
        rows = connection.execute(_MANY_RECEIPTS, {"ids": ids, "keys": texts})
    return {
        (row.stream_id, row.idempotency_key): (
            row.digest,
            Receipt(row.accepted, row.duplicates, row.late),
        )
        for row in rows
    }


def add_receipts(connection: Connection, new: Receipts, now: datetime) -> None:
    if not new:
        return None
    numbers = [(id, r.accepted, r.duplicates, r.late) for (id, _), (_, r) in new.items()]
    keys, digests = [key for _, key in new], [digest for digest, _ in new.values()]
    if is_sqlite(connection):
        rows = zip(*zip(*numbers, strict=True), repeat(to_micros(now)), keys, digests)
        return _insert(connection, "receipts", _RECEIPT_COLUMNS, rows)
    fixed: list[pgcopy.Field] = [(">i8", column) for column in np.array(numbers).T]
    fixed.append((">i8", to_micros(now) - pgcopy.EPOCH_MICROS))
    packed = pgcopy.rows(len(new), fixed, [[key.encode() for key in keys], digests])
    return _copy(connection, "receipts", _RECEIPT_COLUMNS, [packed])


def stored_ids(connection: Connection, stream_id: int, ids: Sequence[str]) -> set[str]:
    """Which of these ids are already stored.

    Each id is looked up alone: given a list, Postgres scans a stream that it thinks is small.
    """
    wanted = each_of(connection, ids)
    probe = sa.select(scores.c.id).where(scores.c.stream_id == stream_id, scores.c.id == wanted)
    return set(connection.scalars(sa.select(wanted).where(probe.scalar_subquery().is_not(None))))


def add_scores(connection: Connection, batches: Sequence[StampedRows]) -> None:
    try:
        if is_sqlite(connection):
            _insert(connection, "scores", _COLUMNS, chain.from_iterable(map(_tuples, batches)))
        else:
            _copy(connection, "scores", _COLUMNS, list(map(_packed, batches)))
    except (psycopg.errors.UniqueViolation, sqlite3.IntegrityError) as error:
        raise AlreadyStoredError from error
    except psycopg.InternalError as error:
        # From a worker's COPY, Citus passes on the message and drops its code.
        if "ix_scores_id" in (error.diag.message_primary or ""):
            raise AlreadyStoredError from error
        raise


def _insert(connection: Connection, table: str, columns: str, rows: Iterable[Any]) -> None:
    driver: Any = connection.connection.driver_connection
    marks = ", ".join("?" for _ in columns.split(","))
    driver.executemany(f"INSERT INTO {table} ({columns}) VALUES ({marks})", rows)


def _copy(connection: Connection, table: str, columns: str, packed: Sequence[bytes]) -> None:
    driver: Any = connection.connection.driver_connection
    statement = f"COPY {table} ({columns}) FROM STDIN (FORMAT BINARY)"
    with driver.cursor() as cursor, cursor.copy(statement) as copy:
        copy.write(pgcopy.document(packed))


def _texts(rows: StampedRows) -> Iterator[tuple[str | None, str | None, str | None]]:
    for each in rows.details or repeat(Details(), len(rows.seq)):
        yield each.id, each.group, _json(each.tags).decode() if each.tags else None


def _tuples(rows: StampedRows) -> Iterator[tuple[object, ...]]:
    fixed = zip(
        rows.stream_id.tolist(),
        rows.seq.tolist(),
        rows.sent_seq.tolist(),
        rows.score.tolist(),
        rows.time.tolist(),
        repeat(to_micros(rows.received_at)),
        np.where(rows.attack, "attack", "benign").tolist(),
        rows.late.tolist(),
        [None if flag == UNMEASURED else flag for flag in rows.flagged.tolist()],
        repeat(None) if rows.applied is None else rows.applied.tolist(),
        repeat(None) if rows.levels is None else rows.levels.tolist(),
        repeat(None) if rows.members is None else _as_bytes(rows.members)[1].tolist(),
    )
    return (head + tail for head, tail in zip(fixed, _texts(rows), strict=True))


def _as_bytes(members: Floats) -> tuple[str, Any]:
    """A NumPy type, and one value of it for each request."""
    kind = f"V{8 * members.shape[1]}"
    return kind, np.ascontiguousarray(members, "<f8").view(kind)[:, 0]


def _packed(rows: StampedRows) -> bytes:
    fixed = [
        (">i8", rows.stream_id),
        (">i8", rows.seq),
        (">i8", rows.sent_seq),
        (">f8", rows.score),
        (">i8", rows.time - pgcopy.EPOCH_MICROS),
        (">i8", to_micros(rows.received_at) - pgcopy.EPOCH_MICROS),
        ("S6", np.where(rows.attack, b"attack", b"benign")),
        ("?", rows.late),
        None if rows.flagged[0] == UNMEASURED else ("?", rows.flagged),
        None if rows.applied is None else (">f8", rows.applied),
        None if rows.levels is None else (">i4", rows.levels),
        None if rows.members is None else _as_bytes(rows.members),
    ]
    if (details := rows.details) is None:
        return pgcopy.rows(len(rows.seq), [*fixed, None, None, None])
    ids = [each.id.encode() if each.id else b"" for each in details]
    groups = [each.group.encode() if each.group else b"" for each in details]
    tags = [_json(each.tags) if each.tags else b"" for each in details]
    return pgcopy.rows(len(details), fixed, [ids, groups, tags])
