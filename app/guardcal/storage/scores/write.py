"""Adding scores, and the receipts that make a repeated request count once."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import repeat
from typing import Any

import numpy as np
import sqlalchemy as sa
from pydantic_core import to_json

from guardcal.domain.batch import Details, Receipt, Rows
from guardcal.domain.scores import UNMEASURED
from guardcal.domain.times import to_micros
from guardcal.stats.arrays import Floats
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import each_of, is_sqlite
from guardcal.storage.db.tables import receipts, scores
from guardcal.storage.scores import pgcopy

ReceiptKey = tuple[int, str]
"""A stream's id and an Idempotency-Key."""
Receipts = dict[ReceiptKey, tuple[bytes, Receipt]]

_COLUMNS = (
    "stream_id, seq, sent_seq, score, observed_at, received_at, label, late, flagged, applied, "
    'levels, members, id, "group", tags'
)
_RECEIPTS = sa.select(receipts).where(
    sa.tuple_(receipts.c.stream_id, receipts.c.idempotency_key).in_(
        sa.bindparam("keys", expanding=True)
    )
)
_NO_DETAILS = Details(None, None, None)


def find_receipts(connection: Connection, keys: Collection[ReceiptKey]) -> Receipts:
    rows = connection.execute(_RECEIPTS, {"keys": list(keys)}) if keys else ()
    return {
        (row.stream_id, row.idempotency_key): (
            row.digest,
            Receipt(row.accepted, row.duplicates, row.late),
        )
        for row in rows
    }


def add_receipts(connection: Connection, new: Receipts, now: datetime) -> None:
    rows = [
        {
            "stream_id": stream_id,
            "idempotency_key": key,
            "digest": digest,
            "accepted": receipt.accepted,
            "duplicates": receipt.duplicates,
            "late": receipt.late,
            "created_at": now,
        }
        for (stream_id, key), (digest, receipt) in new.items()
    ]
    if rows:
        connection.execute(receipts.insert(), rows)


def stored_ids(connection: Connection, stream_id: int, ids: Sequence[str]) -> set[str]:
    """Which of these ids are already stored.

    Each id is looked up alone: given a list, Postgres scans a stream that it thinks is small.
    """
    wanted = each_of(connection, ids)
    probe = sa.select(scores.c.id).where(scores.c.stream_id == stream_id, scores.c.id == wanted)
    return set(connection.scalars(sa.select(wanted).where(probe.scalar_subquery().is_not(None))))


def add_scores(connection: Connection, batches: Sequence[Rows]) -> None:
    driver: Any = connection.connection.driver_connection
    if is_sqlite(connection):
        insert = f"INSERT INTO scores ({_COLUMNS}) VALUES ({', '.join('?' * 15)})"
        driver.executemany(insert, (row for rows in batches for row in _tuples(rows)))
        return
    statement = f"COPY scores ({_COLUMNS}) FROM STDIN (FORMAT BINARY)"
    body = pgcopy.document(_packed(rows) for rows in batches)
    with driver.cursor() as cursor, cursor.copy(statement) as copy:
        copy.write(body)


def _texts(rows: Rows) -> Iterator[tuple[str | None, str | None, str | None]]:
    for each in rows.details or repeat(_NO_DETAILS, len(rows.seq)):
        yield each.id, each.group, to_json(each.tags).decode() if each.tags else None


def _tuples(rows: Rows) -> Iterator[tuple[object, ...]]:
    fixed = zip(
        repeat(rows.stream_id),
        rows.seq.tolist(),
        rows.sent_seq.tolist(),
        rows.score.tolist(),
        rows.time.tolist(),
        repeat(to_micros(rows.received_at)),
        np.where(rows.attack, "attack", "benign").tolist(),
        rows.late.tolist(),
        [None if flag == UNMEASURED else flag for flag in rows.flagged.tolist()],
        repeat(rows.applied),
        repeat(None) if rows.levels is None else rows.levels.tolist(),
        repeat(None) if rows.members is None else _as_bytes(rows.members)[1].tolist(),
    )
    return (head + tail for head, tail in zip(fixed, _texts(rows), strict=True))


def _as_bytes(members: Floats) -> tuple[str, Any]:
    """A NumPy type, and one value of it for each request."""
    kind = f"V{8 * members.shape[1]}"
    return kind, np.ascontiguousarray(members, "<f8").view(kind)[:, 0]


def _packed(rows: Rows) -> bytes:
    fixed = [
        (">i8", rows.stream_id),
        (">i8", rows.seq),
        (">i8", rows.sent_seq),
        (">f8", rows.score),
        (">i8", rows.time - pgcopy.EPOCH_MICROS),
        (">i8", to_micros(rows.received_at) - pgcopy.EPOCH_MICROS),
        ("S6", np.where(rows.attack, b"attack", b"benign")),
        ("?", rows.late),
        # One threshold stamps a whole batch, so all of its flags are null or none is.
        None if rows.flagged[0] == UNMEASURED else ("?", rows.flagged),
        None if rows.applied is None else (">f8", rows.applied),
        None if rows.levels is None else (">i4", rows.levels),
        None if rows.members is None else _as_bytes(rows.members),
    ]
    if rows.details is None:
        return pgcopy.rows(len(rows.seq), [*fixed, None, None, None])
    return pgcopy.rows(len(rows.seq), fixed, list(_texts(rows)))
