"""Adding up stored benign scores by the hour."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa

from guardcal.domain.analysis.totals import NOT_REPORTED, CountedScores, Hours, hours_of, plus
from guardcal.domain.scores import UNMEASURED
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import Condition, among, is_sqlite
from guardcal.storage.db.tables import scores
from guardcal.storage.scores import pgcopy
from guardcal.storage.scores.rows import Criteria, meeting

STEP = 50_000
"""Scores held at once: a few megabytes."""

_c = scores.c
_KINDS = ("i8", "i8", "f8", "f8", "i4", "?")
_FIELDS = (
    _c.seq,
    sa.type_coerce(_c.observed_at, sa.BigInteger),
    _c.score,
    sa.func.coalesce(_c.applied, NOT_REPORTED),
    sa.func.coalesce(sa.cast(_c.flagged, sa.Integer), sa.literal_column(str(UNMEASURED))),
    _c.late,
)
_ROWS = sa.select(*_FIELDS).where(_c.label == "benign")
_ARRAYS = _ROWS.with_only_columns(*(sa.func.array_send(sa.func.array_agg(f)) for f in _FIELDS))
_EVERY_SCORE = Criteria()


def by_hour(
    connection: Connection, stream_id: int, first: int, last: int, only: Criteria = _EVERY_SCORE
) -> Hours:
    """The hourly totals of the scores from seq `first` to `last`."""
    conditions = meeting(connection, stream_id, only)
    if only.ids is not None:
        return _read(connection, *conditions, _c.seq.between(first, last))
    hours: Hours = {}
    while first <= last:
        end = min(first + STEP - 1, last)
        for hour, more in _read(connection, *conditions, _c.seq.between(first, end)).items():
            hours[hour] = plus(hours.get(hour), more)
        first = next_seq(connection, stream_id, end) or last + 1
    return hours


def of_seqs(connection: Connection, stream_id: int, seqs: Sequence[int]) -> Hours:
    return _read(connection, _c.stream_id == stream_id, among(connection, _c.seq, seqs))


def next_seq(connection: Connection, stream_id: int, after: int) -> int | None:
    """The next that is stored. Pruning leaves gaps of millions, which this steps over."""
    query = sa.select(_c.seq).where(_c.stream_id == stream_id, _c.seq > after)
    seq: int | None = connection.scalar(query.order_by(_c.seq).limit(1))
    return seq


def previous_seq(connection: Connection, stream_id: int, through: int) -> int:
    """The last that is stored up to this one, or 0."""
    query = sa.select(_c.seq).where(_c.stream_id == stream_id, _c.seq <= through)
    return connection.scalar(query.order_by(_c.seq.desc()).limit(1)) or 0


def _read(connection: Connection, *conditions: Condition) -> Hours:
    if is_sqlite(connection):
        # Straight from the driver's cursor, which saves making and keeping a Row for each score.
        with connection.execute(_ROWS.where(*conditions)) as result:
            cursor: Any = result.cursor
            table = np.fromiter(cursor, list(zip(CountedScores._fields, _KINDS, strict=True)))
        columns = [table[name] for name in CountedScores._fields]
    else:
        sent = connection.execute(_ARRAYS.where(*conditions)).one()
        columns = [pgcopy.column(data, kind) for data, kind in zip(sent, _KINDS, strict=True)]
        columns[1] += pgcopy.EPOCH_MICROS
    return hours_of(CountedScores(*columns))
