"""The clock's readings, and setting back the times that it gave while it was ahead."""

from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from guardcal.domain.batch import LATE_AFTER_MICROS
from guardcal.domain.calibration.state import State
from guardcal.domain.timekeeping import Readings
from guardcal.storage import codecs
from guardcal.storage.db import tables
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import is_sqlite
from guardcal.storage.db.tables import Instant, scores, stream_state, streams, timekeeping

_READINGS = sa.select(*(column for column in timekeeping.c if column.name != "id"))
_DATABASE_TIME = sa.select(sa.func.clock_timestamp(type_=Instant))
_ONE_STREAM_AT_A_TIME = (streams, stream_state, scores, tables.history, tables.hourly_totals)
OTHER_TIMES = [
    column
    for table in tables.metadata.sorted_tables
    if table is not timekeeping and table not in _ONE_STREAM_AT_A_TIME
    for column in table.c
    if isinstance(column.type, Instant)
]
_LONGEST_WAIT = timedelta(days=2)
"""Longer than any retry is put off. A later time than that allows means "never", and stays."""
_score = scores.c


def database_time(connection: Connection) -> datetime:
    """SQLite runs in this process, and so has its clock."""
    if is_sqlite(connection):
        return datetime.now(UTC)
    now: datetime = connection.execute(_DATABASE_TIME).scalar_one()
    return now


def load(connection: Connection, *, lock: bool = False) -> Readings | None:
    """None until the first reading."""
    row = connection.execute(_READINGS.with_for_update() if lock else _READINGS).one()
    return Readings(*row) if row.latest else None


def save(connection: Connection, readings: Readings) -> None:
    connection.execute(timekeeping.update().values(vars(readings)))


def note_set_back(connection: Connection, furthest: datetime) -> None:
    """No stored time is ahead any more, unless the clock has got beyond `furthest` meanwhile."""
    unmoved = timekeeping.update().where(timekeeping.c.furthest == furthest)
    connection.execute(unmoved.values(furthest=timekeeping.c.latest))


def scores_ahead(connection: Connection, stream_id: int, now: datetime) -> tuple[int, int] | None:
    """The first and last seq of the scores that seem to have arrived after `now`."""
    own = _score.stream_id == stream_id
    # Time is not indexed. Searching back from the newest score spares reading the whole stream.
    old = sa.select(_score.seq).where(own, _score.received_at < now - timedelta(days=1))
    after = connection.scalar(old.order_by(_score.seq.desc()).limit(1)) or 0
    ends = sa.select(sa.func.min(_score.seq), sa.func.max(_score.seq))
    first, last = connection.execute(
        ends.where(own, _score.seq > after, _score.received_at > now)
    ).one()
    return (first, last) if first else None


def set_back_scores(
    connection: Connection, stream_id: int, first: int, last: int, now: datetime
) -> None:
    which = (_score.stream_id == stream_id, _score.seq.between(first, last))
    late = _score.late & (_score.observed_at < now - timedelta(microseconds=LATE_AFTER_MICROS))
    times = {column: _at_most(column, now) for column in (_score.observed_at, _score.received_at)}
    connection.execute(scores.update().where(*which).values({**times, _score.late: late}))


def set_back_stream(connection: Connection, stream_id: int, now: datetime) -> None:
    columns = (streams.c.created_at, streams.c.newest_at, streams.c.last_score_at)
    times = {column: _at_most(column, now) for column in columns}
    connection.execute(streams.update().where(streams.c.id == stream_id).values(times))


def replace_state(connection: Connection, stream_id: int, state: State) -> None:
    """The monitors' sums hold times too. They are dropped, to be summed again."""
    assert state.published, "a stored state has been published"
    record = codecs.RECORD.dump_json(state.published.record).decode()
    update = stream_state.update().where(stream_state.c.stream_id == stream_id)
    decisions = codecs.encode_decisions(state)
    connection.execute(update.values(decisions=decisions, record=record, state=None))


def set_back_column(
    connection: Connection, column: sa.Column[Any], now: datetime, furthest: datetime
) -> None:
    ahead = column.table.update().where(column > now, column <= furthest + _LONGEST_WAIT)
    connection.execute(ahead.values({column: now}))


def _at_most(column: sa.ColumnElement[Any], now: datetime) -> sa.ColumnElement[Any]:
    return sa.case((column > now, sa.literal(now, Instant)), else_=column)
