"""Deleting what has aged out. Each call deletes one small step, and says whether it found any."""

from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import Condition
from guardcal.storage.db.tables import (
    alerts,
    deleted_streams,
    deliveries,
    events,
    history,
    hourly_totals,
    notices,
    receipts,
    scores,
    status_changes,
    stream_state,
    streams,
    totals_cursors,
)
from guardcal.storage.scores.read import IS_ATTACK, IS_BENIGN

STEP = 5_000

Log = Literal["receipts", "deliveries", "notices", "events", "alerts"]
_DATED = {
    "receipts": receipts.c.created_at,
    "deliveries": deliveries.c.created_at,
    "notices": notices.c.created_at,
    "events": events.c.at,
    "alerts": alerts.c.resolved_at,
}


def candidates(connection: Connection, created_before: datetime, longer_than: int) -> list[int]:
    """The streams old or long enough to have anything to prune."""
    worth_a_look = (streams.c.created_at < created_before) | (streams.c.last_seq > longer_than)
    return list(connection.scalars(sa.select(streams.c.id).where(worth_a_look)))


def trim_log(connection: Connection, log: Log, before: datetime) -> int:
    return _delete_some(connection, _DATED[log].table, _DATED[log] < before)


def trim_history(connection: Connection, stream_id: int, before: datetime, counted: int) -> int:
    """Delete old versions, keeping the one that was being served at `before`."""
    own = history.c.stream_id == stream_id
    newest_first = (history.c.computed_at.desc(), history.c.version.desc())
    older = sa.select(history.c.version).where(own, history.c.computed_at < before)
    # The hourly totals have yet to read the versions after `counted`.
    older = older.where(history.c.version <= counted)
    served = connection.scalar(older.order_by(*newest_first).limit(1))
    return _delete_some(connection, history, own & (history.c.version < served)) if served else 0


def trim_totals(connection: Connection, stream_id: int, before: datetime) -> int:
    """Delete old hours and changes of status, keeping the status that held at `before`."""
    hours, changes = hourly_totals.c, status_changes.c
    own = changes.stream_id == stream_id
    held = connection.scalar(
        sa.select(sa.func.max(changes.version)).where(own, changes.at < before)
    )
    old = _delete_some(connection, status_changes, own & (changes.version < held)) if held else 0
    old_hours = (hours.stream_id == stream_id) & (hours.hour < before)
    return old + _delete_some(connection, hourly_totals, old_hours)


def trim_attacks(connection: Connection, stream_id: int, keep: int, cursor: int) -> int:
    own = sa.and_(scores.c.stream_id == stream_id, scores.c.seq <= cursor, IS_ATTACK)
    newest = sa.select(scores.c.seq).where(own).order_by(scores.c.seq.desc())
    last = connection.scalar(newest.offset(keep).limit(1))
    return _delete_some(connection, scores, own & (scores.c.seq <= last)) if last else 0


def trim_scores(
    connection: Connection, stream_id: int, first: int, last: int, before: datetime
) -> int | None:
    """Delete benign scores from the start of a span. Gives the last seq deleted.

    Arrival times rise with seq, so the old scores come first and no index on time is needed.
    It stops at the first that is not old: a clock that was slow may have stamped later ones.
    """
    own = sa.and_(scores.c.stream_id == stream_id, IS_BENIGN)
    span = sa.select(scores.c.seq, scores.c.received_at).where(
        own, scores.c.seq.between(first, last)
    )
    step = span.order_by(scores.c.seq).limit(STEP).subquery()
    young = sa.func.min(sa.case((step.c.received_at >= before, step.c.seq)))
    ends = sa.select(sa.func.min(step.c.seq), sa.func.coalesce(young - 1, sa.func.max(step.c.seq)))
    start, end = connection.execute(ends).one()
    if start is None or end < start:
        return None
    connection.execute(scores.delete().where(own, scores.c.seq.between(first, end)))
    return int(end)


def still_at(connection: Connection, stream_id: int, epoch: int) -> bool:
    """Whether the stream is still at this epoch. If so, it stays there until the commit."""
    query = sa.select(stream_state.c.epoch).where(stream_state.c.stream_id == stream_id)
    return bool(connection.scalar(query.with_for_update(read=True)) == epoch)


def clear_deleted(connection: Connection) -> bool:
    # One replica to a stream: a second would find the first's rows gone, and take it for the end.
    free = sa.select(deleted_streams.c.stream_id).limit(1).with_for_update(skip_locked=True)
    stream_id = connection.scalar(free)
    if stream_id is None:
        return False
    # The cursor goes first, so that no totals can be added once they have been cleared.
    totals = (totals_cursors, hourly_totals, status_changes)
    for table in (*totals, scores, history, receipts, deleted_streams):
        if _delete_some(connection, table, table.c.stream_id == stream_id):
            break
    return True


def _delete_some(connection: Connection, table: sa.Table, condition: Condition) -> int:
    key = table.primary_key.columns
    some = sa.select(*key).where(condition).limit(STEP).correlate(None)
    return connection.execute(table.delete().where(condition, sa.tuple_(*key).in_(some))).rowcount
