"""How far recalibration has fallen behind."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from guardcal.storage.db.database import Connection
from guardcal.storage.db.tables import scores, stream_state, streams

_c = stream_state.c
_oldest_unseen = (
    sa.select(scores.c.received_at)
    .where(scores.c.stream_id == _c.stream_id, scores.c.seq > _c.cursor)
    .order_by(scores.c.seq)
    .limit(1)
    .scalar_subquery()
)
# A stream that keeps failing is counted apart, or it would pass for a stalled service.
_working = _c.failed_at.is_(None)
_BACKLOG = sa.select(
    sa.func.count(),
    sa.func.count(_c.failed_at),
    sa.func.sum(streams.c.last_seq - _c.cursor),
    sa.func.min(sa.case((_working & (streams.c.last_seq > _c.cursor), _oldest_unseen))),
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
    count, failing, unseen, *times = connection.execute(_BACKLOG).one()
    waiting_since = min([now, *filter(None, times)])
    return Backlog(count, failing, int(unseen or 0), (now - waiting_since).total_seconds())
