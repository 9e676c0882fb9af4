"""Whole scores, as users see them: for export and removal."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Annotated

import numpy as np
import sqlalchemy as sa
from pydantic import Field

from guardcal.domain.scores import Label
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import Condition, among
from guardcal.storage.db.tables import scores

_c = scores.c


@dataclass(frozen=True)
class StoredScore:
    """In a panel, `scores` has each member's, and `score` counts the members that flagged it."""

    score: float
    label: Label
    observed_at: datetime
    id: str | None
    group: str | None
    flagged: bool | None
    late: bool
    seq: int
    tags: dict[str, str] | None
    scores: Annotated[dict[str, float] | None, Field(exclude_if=lambda value: value is None)] = None


COLUMNS = tuple(field.name for field in fields(StoredScore))[:-1]
"""The columns that every stream has: all but a panel's `scores`."""


@dataclass(frozen=True)
class Criteria:
    """Which scores to remove: those that meet every condition given."""

    ids: Sequence[str] | None = None
    group: str | None = None
    since: datetime | None = None
    until: datetime | None = None


def page(
    connection: Connection,
    stream_id: int,
    *,
    after: int,
    limit: int,
    flagged: bool | None = None,
    seqs: Sequence[int] | None = None,
    members: Sequence[str] = (),
) -> list[StoredScore]:
    query = sa.select(*(_c[name] for name in COLUMNS), _c.members)
    query = query.where(_c.stream_id == stream_id, _c.seq > after)
    if flagged is not None:
        query = query.where(_c.flagged == flagged)
    if seqs is not None:
        query = query.where(among(connection, _c.seq, seqs))
    found = []
    for *row, packed in connection.execute(query.order_by(_c.seq).limit(limit)):
        if members:
            row.append(dict(zip(members, np.frombuffer(packed, "<f8").tolist(), strict=True)))
        found.append(StoredScore(*row))
    return found


def matching(connection: Connection, stream_id: int, criteria: Criteria) -> tuple[int, int, int]:
    """How many scores match, and their first and last seq."""
    query = sa.select(sa.func.count(), sa.func.min(_c.seq), sa.func.max(_c.seq))
    count, first, last = connection.execute(
        query.where(*meeting(connection, stream_id, criteria))
    ).one()
    return count, first or 0, last or 0


def matching_attacks(connection: Connection, stream_id: int, criteria: Criteria) -> int:
    matches = meeting(connection, stream_id, criteria)
    return connection.scalar(sa.select(sa.func.count()).where(*matches, _c.label == "attack")) or 0


def matching_seqs(
    connection: Connection, stream_id: int, criteria: Criteria, limit: int
) -> list[int]:
    query = sa.select(_c.seq).where(*meeting(connection, stream_id, criteria)).order_by(_c.seq)
    return list(connection.scalars(query.limit(limit)))


def first_benign(
    connection: Connection, stream_id: int, criteria: Criteria, first: int, last: int
) -> int | None:
    """The lowest seq of the benign scores that match, between two seqs."""
    matches = (*meeting(connection, stream_id, criteria), _c.seq.between(first, last))
    query = sa.select(_c.seq).where(*matches, _c.label == "benign").order_by(_c.seq).limit(1)
    seq: int | None = connection.scalar(query)
    return seq


def delete(
    connection: Connection, stream_id: int, criteria: Criteria, first: int, last: int
) -> int:
    conditions = meeting(connection, stream_id, criteria)
    return connection.execute(
        scores.delete().where(*conditions, _c.seq.between(first, last))
    ).rowcount


def newest_live_time(connection: Connection, stream_id: int) -> datetime | None:
    """The latest time among the live scores that arrived last.

    Earlier arrivals need no search: no live score is over an hour behind those before it.
    """
    last = sa.select(_c.observed_at).where(
        _c.stream_id == stream_id, _c.label == "benign", ~_c.late
    )
    last_ones = last.order_by(_c.seq.desc()).limit(10_000).subquery()
    newest: datetime | None = connection.scalar(sa.select(sa.func.max(last_ones.c.observed_at)))
    return newest


def meeting(connection: Connection, stream_id: int, criteria: Criteria) -> list[Condition]:
    conditions = [_c.stream_id == stream_id]
    if criteria.ids is not None:
        conditions += [_c.id.is_not(None), among(connection, _c.id, criteria.ids)]
    if criteria.group is not None:
        conditions.append(_c.group == criteria.group)
    if criteria.since is not None:
        conditions.append(_c.observed_at >= criteria.since)
    if criteria.until is not None:
        conditions.append(_c.observed_at < criteria.until)
    return conditions
