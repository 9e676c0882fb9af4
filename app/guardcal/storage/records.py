"""The threshold records that are being served."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from guardcal.domain.names import StreamName
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import among
from guardcal.storage.db.tables import stream_state, streams
from guardcal.storage.streams import named

_c = stream_state.c
_CURRENT = sa.select(
    streams.c.source,
    streams.c.detector,
    _c.stream_id,
    _c.revision,
    _c.record,
    streams.c.members.is_not(None),
).join(stream_state)
_FINGERPRINT = sa.select(sa.func.count(), sa.func.sum(_c.stream_id), sa.func.sum(_c.revision))


@dataclass(frozen=True)
class ServedRecord:
    name: StreamName
    stream_id: int
    revision: int
    record: str | None
    of_panel: bool = False


def fingerprint(connection: Connection) -> tuple[object, ...]:
    """A value that changes whenever any stream's record does, and is cheap enough to poll."""
    return tuple(connection.execute(_FINGERPRINT).one())


def revisions(connection: Connection) -> dict[int, int]:
    return {row[0]: row[1] for row in connection.execute(sa.select(_c.stream_id, _c.revision))}


def current(connection: Connection, which: Sequence[int] | StreamName) -> list[ServedRecord]:
    where = (
        named(which) if isinstance(which, StreamName) else among(connection, streams.c.id, which)
    )
    rows: Any = connection.execute(_CURRENT.where(where))
    return [ServedRecord(StreamName(source, detector), *rest) for source, detector, *rest in rows]
