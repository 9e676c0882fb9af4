"""How many scores each group has sent lately."""

import sqlalchemy as sa

from guardcal.domain.calibration.record import Threshold
from guardcal.storage.db.database import Connection
from guardcal.storage.db.tables import scores
from guardcal.storage.scores.read import IS_BENIGN

_c = scores.c


def tallies(
    connection: Connection, stream_id: int, first: int, last: int, served: Threshold
) -> list[tuple[str, int, int]]:
    """Each group with its benign scores and its flags, between two seqs.

    A score that arrived before there was a threshold is held against the one being served.
    """
    beyond: sa.ColumnElement[bool] = sa.false()
    if served.threshold is not None:
        above = served.flag == "above"
        beyond = _c.score > served.threshold if above else _c.score < served.threshold
    flags = sa.func.count().filter(sa.func.coalesce(_c.flagged, beyond))
    query = sa.select(_c.group, sa.func.count(), flags).where(
        _c.stream_id == stream_id, _c.seq.between(first, last), _c.group.is_not(None), IS_BENIGN
    )
    return [
        (group, count, flagged)
        for group, count, flagged in connection.execute(query.group_by(_c.group))
    ]
