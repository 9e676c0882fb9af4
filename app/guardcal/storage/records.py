"""Threshold records as they are served: the current ones, and history."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from guardcal.domain.analysis.totals import ALL_TIME, TimeRange
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.state import Published
from guardcal.domain.names import StreamName
from guardcal.storage.codecs import RECORD
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import among
from guardcal.storage.db.tables import history, stream_state, streams
from guardcal.storage.streams import named

_c = stream_state.c
_CURRENT = sa.select(
    streams.c.source, streams.c.detector, _c.stream_id, _c.revision, _c.record
).join(stream_state)
_FINGERPRINT = sa.select(sa.func.count(), sa.func.sum(_c.stream_id), sa.func.sum(_c.revision))


@dataclass(frozen=True)
class Current:
    name: StreamName
    stream_id: int
    revision: int
    record: str | None


def fingerprint(connection: Connection) -> tuple[object, ...]:
    """A value that changes whenever any stream's record does, and is cheap enough to poll."""
    return tuple(connection.execute(_FINGERPRINT).one())


def revisions(connection: Connection) -> dict[int, int]:
    return {row[0]: row[1] for row in connection.execute(sa.select(_c.stream_id, _c.revision))}


def current(connection: Connection, which: Sequence[int] | StreamName) -> list[Current]:
    where = (
        named(which) if isinstance(which, StreamName) else among(connection, streams.c.id, which)
    )
    rows = connection.execute(_CURRENT.where(where))
    return [Current(StreamName(source, detector), *rest) for source, detector, *rest in rows]


def add_history(connection: Connection, stream_id: int, published: Published, record: str) -> None:
    row = {
        "stream_id": stream_id,
        "version": published.record.version,
        "computed_at": published.record.computed_at,
        "seq": published.bounds.through,
        "record": record,
    }
    connection.execute(history.insert(), row)


def past(
    connection: Connection,
    stream_id: int,
    *,
    limit: int = 1,
    before_version: int | None = None,
    at: datetime | None = None,
    during: TimeRange = ALL_TIME,
) -> list[Threshold]:
    """Versions of a stream's threshold from its history, newest first."""
    query = sa.select(history.c.record).where(history.c.stream_id == stream_id)
    if before_version is not None:
        query = query.where(history.c.version < before_version)
    if during.since:
        query = query.where(history.c.computed_at >= during.since)
    if during.until:
        query = query.where(history.c.computed_at < during.until)
    if at is not None:
        query = query.where(history.c.computed_at <= at).order_by(history.c.computed_at.desc())
    records = connection.scalars(query.order_by(history.c.version.desc()).limit(limit))
    return [RECORD.validate_json(record) for record in records]
