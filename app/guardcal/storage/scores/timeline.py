"""Reads for plotting a stream's past. Each costs the same however long that past is."""

from bisect import bisect_right
from datetime import datetime

import numpy as np
import sqlalchemy as sa

from guardcal.domain.analysis.plotted_scores import PlottedScores
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.scores import UNMEASURED
from guardcal.domain.times import to_micros
from guardcal.storage import history
from guardcal.storage.codecs import RECORD
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import among
from guardcal.storage.db.tables import scores
from guardcal.storage.scores.read import IS_BENIGN

_c = scores.c
_NEXT = (
    sa.select(_c.seq, _c.received_at)
    .where(_c.stream_id == sa.bindparam("stream"), _c.seq >= sa.bindparam("seq"))
    .order_by(_c.seq)
    .limit(1)
)


def spread_scores(
    connection: Connection, stream_id: int, first: int, last: int, count: int
) -> PlottedScores:
    """The live benign scores among `count` evenly spaced seqs."""
    query = sa.select(_c.seq, _c.score, _c.observed_at, _c.flagged).where(
        _c.stream_id == stream_id,
        among(connection, _c.seq, _spread(first, last, count)),
        IS_BENIGN,
        ~_c.late,
    )
    rows = connection.execute(query.order_by(_c.seq)).all()
    seq, score, time, flagged = list(zip(*rows, strict=True)) or [()] * 4
    return PlottedScores(
        np.array(seq, np.int64),
        np.array(score, np.float64),
        np.array(list(map(to_micros, time)), np.int64),
        np.array([UNMEASURED if flag is None else flag for flag in flagged], np.int8),
    )


def spread_thresholds(
    connection: Connection, stream_id: int, since: datetime, last_version: int, count: int
) -> list[tuple[int, Threshold]]:
    """Up to `count` of the thresholds served since a time, each with its last seq."""
    earlier = history.past(connection, stream_id, at=since)
    start = earlier[0].version if earlier else history.oldest_version(connection, stream_id) or 1
    versions = history.sample(connection, stream_id, _spread(start, last_version, count))
    return [(found.seq, RECORD.validate_json(found.record)) for found in versions]


def arrival_of(connection: Connection, stream_id: int, seq: int) -> datetime | None:
    """When this score arrived or, if it is gone, the next."""
    row = connection.execute(_NEXT, {"stream": stream_id, "seq": seq}).first()
    return row.received_at if row else None


def first_seq_after(connection: Connection, stream_id: int, time: datetime, last: int) -> int:
    """The seq of the first score to arrive after this time; past `last` if none did.

    No index covers arrival times, but they rise with seq, so the key can be bisected.
    """

    def later(seq: int) -> bool:
        row = connection.execute(_NEXT, {"stream": stream_id, "seq": seq}).first()
        return row is None or row.received_at > time

    start = bisect_right(range(last + 1), False, key=later)
    return connection.scalar(_NEXT, {"stream": stream_id, "seq": start}) or last + 1


def tags_between(
    connection: Connection, stream_id: int, first: int, last: int
) -> dict[int, dict[str, str]]:
    """The tags of the benign scores that have any, keyed by seq."""
    query = sa.select(_c.seq, _c.tags).where(
        _c.stream_id == stream_id,
        _c.seq.between(first, last),
        _c.tags.is_not(None),
        IS_BENIGN,
    )
    return dict(connection.execute(query).all())


def _spread(first: int, last: int, count: int) -> list[int]:
    return sorted(set(np.linspace(first, last, count).round().astype(np.int64).tolist()))
