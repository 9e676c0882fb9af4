"""Reading scores into arrays for calibration."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Any, Literal

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy.dialects.postgresql import ARRAY

from guardcal.domain.batch import applied_risks
from guardcal.domain.calibration.window import RECENT_SIZE, Bounds
from guardcal.domain.panels import Member, member_risks
from guardcal.domain.policy import Policy, mirror
from guardcal.domain.scores import NO_GROUP, UNMEASURED, Scores
from guardcal.domain.times import from_micros
from guardcal.stats.arrays import Ints
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import among, is_sqlite
from guardcal.storage.db.tables import scores
from guardcal.storage.scores import pgcopy

_c = scores.c
_KINDS = ("i8", "f8", "i8", "i8", "i4", "i8", "?", "?", "i8", "f8")
_GROUP = 5
_ANY_TIME = from_micros(0)

Extra = Literal["levels", "members"] | None
"""The column of `Scores` that only some streams have."""

# Spelled as in the partial indexes, which SQLite uses only for the very same words.
IS_ATTACK = sa.text("label = 'attack'")
IS_BENIGN = sa.text("label = 'benign'")
_IS_LATE = sa.text("late")
_IS_LIVE = sa.text("label = 'benign' AND NOT late")

_RANGE = sa.select(scores).where(
    _c.stream_id == sa.bindparam("stream"),
    _c.seq > sa.bindparam("after"),
    _c.seq <= sa.bindparam("through"),
)
_SOME = _RANGE.limit(sa.bindparam("limit"))
_NEWEST = _SOME.where(_c.observed_at >= sa.bindparam("earliest")).order_by(
    _c.observed_at.desc(), _c.seq.desc()
)
_FIRST_LIVE = _SOME.where(_IS_LIVE).order_by(_c.seq)
_LAST_LIVE = _SOME.where(_IS_LIVE).order_by(_c.seq.desc())
_LAST_ATTACKS = _SOME.where(IS_ATTACK).order_by(_c.seq.desc())
_ALL = sa.select(scores).where(_c.stream_id == sa.bindparam("stream"))
_AMONG_SQLITE = _ALL.where(
    _c.seq.in_(sa.select(sa.func.json_each(sa.bindparam("seqs")).table_valued("value")))
)
# An array that Postgres knows when it plans is hashed; any other is searched for each row.
_AMONG_POSTGRES = _ALL.where(_c.seq == sa.any_(sa.bindparam("seqs", type_=ARRAY(sa.BigInteger))))
_NEWEST_LIVE = _NEWEST.where(_IS_LIVE)
_NEWEST_LATE = _NEWEST.where(_IS_LATE, IS_BENIGN)


class ScoreReader:
    """One stream's scores, as risks and in order of seq. In a panel, `only` one member's."""

    def __init__(
        self,
        connection: Connection,
        stream_id: int,
        policy: Policy,
        members: Sequence[Member] = (),
        only: str | None = None,
    ) -> None:
        self._connection, self._stream_id, self._flag = connection, stream_id, policy.flag
        self._members, self._only = members, only
        self._extra: Extra = "members" if members else "levels" if policy.levels else None

    def between(self, after: int, through: int) -> Scores:
        return self._scores(self._columns(_RANGE, after, through))

    def first_live(self, after: int, through: int, limit: int) -> Scores:
        return self._scores(self._from_end(_FIRST_LIVE, after, through, limit))

    def last_live(self, after: int, through: int, limit: int) -> Scores:
        return self._scores(self._from_end(_LAST_LIVE, after, through, limit))

    def among(self, seqs: Ints) -> Scores:
        if is_sqlite(self._connection):
            return self._scores(self._columns(_AMONG_SQLITE, 0, 0, seqs=json.dumps(seqs.tolist())))
        return self._scores(self._columns(_AMONG_POSTGRES, 0, 0, seqs=seqs.tolist()))

    def evidence(self, bounds: Bounds, max_attacks: int, lowest_seq: int = 0) -> Scores:
        """All that `window.extend` needs to start afresh.

        `lowest_seq` bounds the window from below, and saves searching the whole stream for it.
        """
        through, size = bounds.through, bounds.size
        earliest = bounds.oldest_allowed or _ANY_TIME
        earliest_late = max(earliest, bounds.restarted_at or _ANY_TIME)
        after = max(bounds.after, lowest_seq - 1)
        parts = [
            *self._around(bounds, _NEWEST_LIVE, after, size, earliest=earliest),
            *self._around(bounds, _NEWEST_LATE, bounds.after, size, earliest=earliest_late),
            self._from_end(_LAST_LIVE, 0, through, max(size, RECENT_SIZE)),
            *(self._around(bounds, _LAST_LIVE, 0, RECENT_SIZE) if bounds.outages else ()),
            self._columns(_LAST_ATTACKS, 0, through, limit=max_attacks),
        ]
        if bounds.muted:
            parts += self._crowded_out(bounds, after, earliest)
        return self._scores([np.concatenate(column) for column in zip(*parts, strict=True)])

    def tag_values(self, tag: str, seqs: Ints) -> dict[int, str]:
        """By seq, for those of these scores that have the tag."""
        query = sa.select(_c.seq, _c.tags).where(
            _c.stream_id == self._stream_id,
            _c.tags.is_not(None),
            among(self._connection, _c.seq, seqs.tolist()),
        )
        return {seq: tags[tag] for seq, tags in self._connection.execute(query) if tag in tags}

    def _crowded_out(
        self, bounds: Bounds, after: int, earliest: datetime
    ) -> Iterator[list[NDArray[Any]]]:
        """Other groups' scores from before a flood by muted ones, which may not evict them all."""
        wanted, through, size = bounds.size - bounds.most_muted, bounds.through, bounds.size
        while wanted > 0 and through > after:
            page = self._columns(_NEWEST_LIVE, after, through, limit=size, earliest=earliest)
            others = ~np.isin(page[_GROUP], bounds.muted)
            yield [column[others] for column in page]
            wanted -= int(others.sum())
            through = int(page[0].min()) - 1 if len(page[0]) == size else after

    def _around(
        self, bounds: Bounds, query: sa.Select[Any], after: int, limit: int, **more: object
    ) -> Iterator[list[NDArray[Any]]]:
        """The newest `limit` from each stretch between outages, and from within each of them."""
        through, found = bounds.through, 0
        for gap in reversed(bounds.outages):
            if gap.after >= through or gap.through <= after or gap.risk is None:
                continue
            start, end = max(gap.after, after), min(gap.through, through)
            value = mirror(gap.risk, self._flag)
            parts = [self._columns(query, end, through, limit=limit, **more)]
            if not gap.whole:
                others = _other_than(query)
                parts.append(self._columns(others, start, end, limit=limit, but=value, **more))
            for part in parts:
                found += len(part[0])
                yield part
            # Times may be up to an hour out of order, so a little more than enough is read.
            if found >= 2 * limit:
                return
            through = start
        yield self._columns(query, after, through, limit=limit, **more)

    def _from_end(
        self, query: sa.Select[Any], after: int, through: int, limit: int
    ) -> list[NDArray[Any]]:
        """A narrow range first: until it has analysed a stream, Postgres sorts a wide one."""
        near = (max(after, through - 2 * limit), through)
        if query is _FIRST_LIVE:
            near = (after, min(through, after + 2 * limit))
        columns = self._columns(query, *near, limit=limit)
        if len(columns[0]) == limit or near == (after, through):
            return columns
        return self._columns(query, after, through, limit=limit)

    def _columns(
        self, query: sa.Select[Any], after: int, through: int, **more: object
    ) -> list[NDArray[Any]]:
        values = {"stream": self._stream_id, "after": after, "through": through, **more}
        if is_sqlite(self._connection):
            rows = self._connection.execute(_as_rows(query, self._extra), values).all()
            columns, extra = _from_rows(rows), [row[-1] for row in rows] if self._extra else []
            if self._extra == "levels":
                return [*columns, np.array(extra, np.int64)]
            packed = b"".join(extra)
        else:
            sent = self._connection.execute(_as_arrays(query, self._extra), values).one()
            columns = [
                pgcopy.joined(data, kind) if place == _GROUP else pgcopy.column(data, kind)
                for place, (data, kind) in enumerate(zip(sent, _KINDS, strict=False))
            ]
            columns[2] += pgcopy.EPOCH_MICROS
            columns[8] += pgcopy.EPOCH_MICROS
            if self._extra == "levels":
                return [*columns, pgcopy.column(sent[-1], "i4").astype(np.int64)]
            packed = sent[-1] or b""
        if self._extra == "members":
            columns.append(np.frombuffer(packed, "<f8").reshape(-1, len(self._members)))
        return columns

    def _scores(self, columns: Sequence[NDArray[Any]]) -> Scores:
        found = Scores(*columns[: len(_KINDS)])
        found = replace(
            found,
            risk=mirror(found.risk, self._flag),
            flagged=found.flagged.astype(np.int8),
            applied=applied_risks(found.applied, self._flag),
            late=found.late & ~found.attack,
            levels=columns[-1] if self._extra == "levels" else None,
            members=member_risks(columns[-1], self._members) if self._members else None,
        )
        if self._only and found.members is not None:
            place = [member.detector for member in self._members].index(self._only)
            found = replace(found, risk=found.members[:, place])
        if (found.seq[1:] > found.seq[:-1]).all():
            return found
        return found[np.unique(found.seq, return_index=True)[1]]


def _fields(query: sa.Select[Any], extra: Extra) -> list[sa.ColumnElement[Any]]:
    """In the order of `Scores`."""
    c = query.subquery().c
    flagged = sa.func.coalesce(sa.cast(c.flagged, sa.Integer), sa.literal_column(str(UNMEASURED)))
    time = sa.type_coerce(c.observed_at, sa.BigInteger)
    arrived = sa.type_coerce(c.received_at, sa.BigInteger)
    attack = c.label == sa.literal_column("'attack'")
    fields = [c.seq, c.score, time, c.sent_seq, flagged, c.group, attack, c.late, arrived]
    extras = {"levels": sa.func.coalesce(c.levels, sa.literal_column("0")), "members": c.members}
    return [*fields, c.applied, *([extras[extra]] if extra else [])]


@cache
def _other_than(query: sa.Select[Any]) -> sa.Select[Any]:
    return query.where(_c.score != sa.bindparam("but"))


@cache
def _as_rows(query: sa.Select[Any], extra: Extra) -> sa.Select[Any]:
    return sa.select(*_fields(query, extra))


@cache
def _as_arrays(query: sa.Select[Any], extra: Extra) -> sa.Select[Any]:
    """One row of packed columns: decoding a row per score would cost more than storing it did."""
    fields = _fields(query, extra)
    fields[9] = sa.func.coalesce(fields[9], sa.literal_column("'NaN'"))
    packed = [sa.func.array_send(sa.func.array_agg(field)) for field in fields]
    packed[_GROUP] = _joined(_group_number_in_sql(fields[_GROUP]))
    if extra == "members":
        packed[-1] = _joined(fields[-1])
    return sa.select(*packed)


def _joined(field: sa.ColumnElement[Any]) -> sa.Function[Any]:
    return sa.func.string_agg(field, sa.literal_column("''::bytea"))


def _from_rows(rows: Sequence[Sequence[Any]]) -> list[NDArray[Any]]:
    columns: list[Sequence[Any]] = list(zip(*rows, strict=True)) or [()] * len(_KINDS)
    numbers = {group: group_number(group) for group in set(columns[5])}
    columns[5] = [numbers[group] for group in columns[5]]
    return [np.array(column, kind) for column, kind in zip(columns, _KINDS, strict=False)]


def group_number(group: str | None) -> int:
    """The monitors' stored state depends on it, so every process and database must agree."""
    if group is None:
        return NO_GROUP
    return int.from_bytes(hashlib.sha256(group.encode()).digest()[:8], signed=True)


def _group_number_in_sql(group: sa.ColumnElement[str]) -> sa.ColumnElement[bytes]:
    """As bytes: making a bigint of them would take as long again as the hash."""
    digest = sa.func.substr(sa.func.sha256(sa.func.convert_to(group, "UTF8")), 1, 8)
    return sa.func.coalesce(digest, sa.func.int8send(sa.literal_column(f"({NO_GROUP})::bigint")))
