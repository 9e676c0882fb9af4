"""The scores that people may label, and the labels that they gave."""

from collections.abc import Generator, Sequence
from datetime import datetime

import sqlalchemy as sa

from guardcal.domain.analysis.review import REVIEWS_IN_RATE, Reviewable
from guardcal.domain.scores import Label
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import among
from guardcal.storage.db.tables import scores
from guardcal.storage.scores.read import IS_BENIGN

_c = scores.c


def candidates(
    connection: Connection, stream_id: int, recent: int
) -> Generator[Reviewable, None, None]:
    """Of the `recent` newest live benign scores, those with an id and no review."""
    newest = (
        sa.select(_c.id, _c.flagged, _c.tags, _c.reviewed)
        .where(_c.stream_id == stream_id, IS_BENIGN, ~_c.late)
        .order_by(_c.seq.desc())
        .limit(recent)
        .subquery()
        .c
    )
    query = sa.select(newest.id, newest.flagged, newest.tags)
    with connection.execute(query.where(newest.id.is_not(None), newest.reviewed.is_(None))) as rows:
        yield from (Reviewable(*row) for row in rows)


def confirmed_benign(
    connection: Connection, stream_id: int, oldest: datetime | None, until: datetime | None = None
) -> list[Reviewable]:
    """The scores that a review confirmed as benign.

    Not only those in the window, which on a busy stream moves on before the labels come back.
    """
    query = (
        sa.select(_c.id, _c.flagged, _c.tags)
        .where(_c.stream_id == stream_id, sa.text("reviewed"), IS_BENIGN, _c.flagged.is_not(None))
        .order_by(_c.seq.desc())
        .limit(REVIEWS_IN_RATE)
    )
    if oldest:
        query = query.where(_c.observed_at >= oldest)
    if until:
        query = query.where(_c.observed_at < until)
    return [Reviewable(*row) for row in connection.execute(query)]


def lock(
    connection: Connection, stream_id: int, ids: Sequence[str]
) -> dict[str, tuple[int, Label]]:
    """The seq and label of each id that is stored. One order of locks prevents a deadlock."""
    query = sa.select(_c.id, _c.seq, _c.label).where(
        _c.stream_id == stream_id, _c.id.is_not(None), among(connection, _c.id, ids)
    )
    rows = connection.execute(query.order_by(_c.id).with_for_update())
    return {row.id: (row.seq, row.label) for row in rows}


def mark(connection: Connection, stream_id: int, seqs: Sequence[int], label: Label) -> None:
    these = scores.update().where(_c.stream_id == stream_id, among(connection, _c.seq, seqs))
    connection.execute(these.values(label=label, reviewed=True))
