"""How far recalibration has fallen behind."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from guardcal.storage.db.database import Connection
from guardcal.storage.db.tables import scores, stream_state, streams

_c = stream_state.c
# A stream that keeps failing is counted apart, or it would pass for a stalled service.
_behind = (
    sa.select(_c.stream_id, (_c.cursor + 1).label("seq"))
    .join(streams)
    .where(_c.failed_at.is_(None), streams.c.last_seq > _c.cursor)
    .cte("behind")
    .prefix_with("MATERIALIZED")
)
# A join on the whole key, which Citus can send to the shards. If that score has been removed,
# the removal set a deadline, which counts in its place.
_OLDEST_UNSEEN = sa.select(sa.func.min(scores.c.received_at)).join_from(
    _behind, scores, (scores.c.stream_id == _behind.c.stream_id) & (scores.c.seq == _behind.c.seq)
)
_BACKLOG = sa.select(
    sa.func.count(),
    sa.func.count(_c.failed_at),
    sa.func.sum(streams.c.last_seq - _c.cursor),
    sa.func.min(_c.due_at),
).select_from(streams.join(stream_state))


@dataclass(frozen=True)
class Backlog:
    streams: int
    failing_streams: int
    unseen_scores: int
    lag_seconds: float
    """The age of the oldest score or deadline that is still waiting."""


def measure(connection: Connection, now: datetime) -> Backlog:
    count, failing, unseen, due_at = connection.execute(_BACKLOG).one()
    waiting_since = min(filter(None, [now, due_at, connection.scalar(_OLDEST_UNSEEN)]))
    return Backlog(count, failing, int(unseen or 0), (now - waiting_since).total_seconds())
