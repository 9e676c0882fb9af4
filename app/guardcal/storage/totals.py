"""The hourly totals, the changes of status, and the cursor that says how far both have got.

The totals hold exactly the benign scores up to the cursor, pruned ones included. Whoever changes
them first takes the cursor's row, with `advance` or `lock`.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import sqlalchemy as sa
from pydantic_core import from_json

from guardcal.domain.access import Selection
from guardcal.domain.analysis.totals import (
    HOUR,
    Counts,
    Hours,
    StatusChange,
    TimeRange,
    Totals,
    minus,
    plus,
    start_of_hour,
)
from guardcal.domain.errors import stream_deleted
from guardcal.domain.names import StreamName
from guardcal.stats.histogram import Histogram
from guardcal.storage import history
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import selected, upsert, visible
from guardcal.storage.db.shards import await_commits
from guardcal.storage.db.tables import (
    hourly_totals,
    status_changes,
    stream_state,
    streams,
    totals_cursors,
)
from guardcal.storage.scores import sums
from guardcal.storage.scores.rows import Criteria

_cursor, _hour, _change = totals_cursors.c, hourly_totals.c, status_changes.c
_SEQ, _VERSION = sa.func.coalesce(_cursor.seq, 0), sa.func.coalesce(_cursor.version, 0)
_LAST_VERSION = stream_state.c.version
_STREAMS = streams.join(stream_state).outerjoin(totals_cursors, _cursor.stream_id == streams.c.id)
_PROGRESS = (
    sa.select(sa.func.coalesce(_cursor.revision, 0), _SEQ, _VERSION)
    .add_columns(streams.c.last_seq, _LAST_VERSION)
    .select_from(_STREAMS)
    .where(streams.c.id == sa.bindparam("id"))
)
_CHANGES = sa.select(*(column for column in _change if column is not _change.stream_id))
_PROMISE_FIELDS = ("status", "reason", "flag", "budget", "confidence")
_HOURS_AT_ONCE = 500
"""Well under both databases' limits on a statement's parameters."""


@dataclass(frozen=True)
class TotalsProgress:
    """The totals reach `seq` and `version`, of a stream that has `last_seq` and `last_version`."""

    revision: int
    seq: int
    version: int
    last_seq: int
    last_version: int


def progress(connection: Connection, stream_id: int) -> TotalsProgress:
    row = connection.execute(_PROGRESS, {"id": stream_id}).first()
    if row is None:
        raise stream_deleted()
    return TotalsProgress(*row)


def due(connection: Connection, backlog: int, counted_before: datetime) -> list[int]:
    """Streams with this many scores to count, or with any news and no count since this time."""
    waited = sa.func.coalesce(_cursor.counted_at, streams.c.created_at) < counted_before
    news = (streams.c.last_seq > _SEQ) | (_LAST_VERSION > _VERSION)
    query = sa.select(streams.c.id).select_from(_STREAMS)
    return list(
        connection.scalars(query.where((streams.c.last_seq - _SEQ >= backlog) | (waited & news)))
    )


def advance(
    connection: Connection,
    stream_id: int,
    seen: TotalsProgress,
    seq: int,
    version: int,
    now: datetime,
) -> bool:
    """False, with nothing changed, if the totals or their scores have changed since `seen`."""
    if seen.revision == 0:
        _create_cursor(connection, stream_id)
    unchanged = (_cursor.stream_id == stream_id) & (_cursor.revision == seen.revision)
    values = {"revision": seen.revision + 1, "seq": seq, "version": version, "counted_at": now}
    return bool(
        connection.execute(totals_cursors.update().where(unchanged).values(values)).rowcount
    )


def lock(connection: Connection, stream_id: int) -> int:
    """Call before changing stored scores: it fails any count under way. Gives the cursor's seq."""
    _create_cursor(connection, stream_id)
    update = totals_cursors.update().where(_cursor.stream_id == stream_id)
    seq = connection.scalar(update.values(revision=_cursor.revision + 1).returning(_cursor.seq))
    await_commits(connection, [stream_id])
    return seq or 0


def _create_cursor(connection: Connection, stream_id: int) -> None:
    # The lock makes a deletion wait, so that the pruner cannot miss the new row.
    start = sa.select(streams.c.id, *[sa.literal_column("0")] * 3).where(streams.c.id == stream_id)
    insert = upsert(connection, totals_cursors).from_select(
        ["stream_id", "revision", "seq", "version"],
        start.with_for_update(read=True, key_share=True),
    )
    connection.execute(insert.on_conflict_do_nothing())


def add(connection: Connection, stream_id: int, hours: Hours) -> None:
    stored = _take_out(connection, stream_id, list(hours))
    _put(connection, stream_id, {hour: plus(stored.get(hour), new) for hour, new in hours.items()})


def subtract(connection: Connection, stream_id: int, hours: Hours) -> None:
    stored = _take_out(connection, stream_id, list(hours))
    left = {hour: minus(whole, hours[hour]) for hour, whole in stored.items()}
    _put(connection, stream_id, {hour: rest for hour, rest in left.items() if rest})


def _take_out(connection: Connection, stream_id: int, hours: Sequence[datetime]) -> Hours:
    own = hourly_totals.delete().where(_hour.stream_id == stream_id).returning(hourly_totals)
    return {
        row.hour: _decode(row)
        for start in range(0, len(hours), _HOURS_AT_ONCE)
        for row in connection.execute(
            own.where(_hour.hour.in_(hours[start : start + _HOURS_AT_ONCE]))
        )
    }


def _put(connection: Connection, stream_id: int, hours: Hours) -> None:
    rows = [{"stream_id": stream_id, "hour": hour, **_encode(sum)} for hour, sum in hours.items()]
    if rows:
        connection.execute(hourly_totals.insert(), rows)


def _encode(totals: Totals) -> dict[str, object]:
    values, counts = totals.histogram.values, totals.histogram.counts
    packed = zlib.compress(values.astype("<f8").tobytes() + counts.astype("<i8").tobytes(), 1)
    seqs = {"first_seq": totals.first_seq, "last_seq": totals.last_seq}
    return {**seqs, **totals.counts._asdict(), "histogram": packed}


def _decode(row: sa.Row[Any]) -> Totals:
    values, counts = np.frombuffer(zlib.decompress(row.histogram), "<i8").reshape(2, -1)
    sums = Counts(*(getattr(row, name) for name in Counts._fields))
    return Totals(row.first_seq, row.last_seq, sums, Histogram(values.view("<f8"), counts))


def hours_within(connection: Connection, stream_id: int, during: TimeRange) -> Hours:
    """Oldest first. An hour that the range cuts through is counted again from its scores.

    Once some of those are pruned it cannot be, and belongs whole to the range in which it starts.
    """
    query = sa.select(hourly_totals).where(_hour.stream_id == stream_id).order_by(_hour.hour)
    if during.since:
        query = query.where(_hour.hour >= start_of_hour(during.since))
    if during.until:
        query = query.where(_hour.hour < during.until)
    hours = {row.hour: _decode(row) for row in connection.execute(query)}
    for hour in {start_of_hour(end) for end in (during.since, during.until) if end} & hours.keys():
        since, until = (
            max(hour, during.since or hour),
            min(hour + HOUR, during.until or hour + HOUR),
        )
        if until - since == HOUR:
            continue
        whole = hours[hour]
        seqs = (connection, stream_id, whole.first_seq, whole.last_seq)
        stored = sums.by_hour(*seqs, Criteria(since=hour, until=hour + HOUR)).get(hour)
        if stored and stored.counts == whole.counts:
            part = sums.by_hour(*seqs, Criteria(since=since, until=until)).get(hour)
        else:
            part = whole if during.holds(hour) else None
        if part:
            hours[hour] = part
        else:
            del hours[hour]
    return hours


def versions_after(
    connection: Connection, stream_id: int, after: int, limit: int
) -> list[StatusChange]:
    """From history, read as plain JSON so that a status unknown to this release is kept too."""
    versions = history.after(connection, stream_id, after, limit)
    records = ((found.version, found.computed_at, from_json(found.record)) for found in versions)
    return [StatusChange(v, at, *(record[f] for f in _PROMISE_FIELDS)) for v, at, record in records]


def changes(
    connection: Connection, stream_id: int, *, newest: int | None = None
) -> list[StatusChange]:
    """Oldest first."""
    query = _CHANGES.where(_change.stream_id == stream_id).order_by(_change.version.desc())
    return [StatusChange(*row) for row in connection.execute(query.limit(newest))][::-1]


def add_changes(connection: Connection, stream_id: int, new: Sequence[StatusChange]) -> None:
    if new:
        rows = [{"stream_id": stream_id, **vars(change)} for change in new]
        connection.execute(status_changes.insert(), rows)


def streams_matching(
    connection: Connection, selection: Selection, pattern: str, after: StreamName | None, limit: int
) -> list[tuple[int, StreamName, datetime]]:
    """The id, name and time of creation of each, in name order."""
    name = (streams.c.source, streams.c.detector)
    query = sa.select(streams).where(
        selected(connection, streams, selection), visible(connection, streams.c.source, [pattern])
    )
    if after:
        query = query.where(sa.tuple_(*name) > (after.source, after.detector))
    rows = connection.execute(query.order_by(*name).limit(limit))
    return [(row.id, StreamName(row.source, row.detector), row.created_at) for row in rows]
