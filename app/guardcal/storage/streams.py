"""The `streams` table, which ingest owns: names, and how far each stream has got."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

import sqlalchemy as sa
from pydantic import TypeAdapter, ValidationError

from guardcal.domain.access import ANONYMOUS, Caller, Selection
from guardcal.domain.batch import Head
from guardcal.domain.calibration.choosing.lending import tenant_of
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.traffic.summary import Summary
from guardcal.domain.errors import GuardcalError, NotFoundError
from guardcal.domain.names import StreamName
from guardcal.domain.stream_limits import StreamLimits
from guardcal.storage import panels, policies
from guardcal.storage.codecs import CUTOFFS, RECORD, SUMMARY
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import Condition, is_sqlite, selected, unnested
from guardcal.storage.db.tables import deleted_streams, stream_state, streams

_T = TypeVar("_T")

_NAME = (streams.c.source, streams.c.detector)

_HEADS = (
    sa.select(
        *_NAME,
        streams.c.id,
        streams.c.last_seq,
        streams.c.newest_at,
        streams.c.last_score_at,
        stream_state.c.threshold,
        stream_state.c.flag,
        stream_state.c.cutoffs,
        streams.c.members,
    )
    .join(stream_state)
    .order_by(*_NAME)
    .with_for_update(key_share=True, of=streams)
)
_PROGRESS = ("last_seq", "newest_at", "last_score_at")
_LOCK_SQLITE = _HEADS.where(sa.tuple_(*_NAME).in_(sa.bindparam("names", expanding=True)))
_ADVANCE_SQLITE = streams.update().where(streams.c.id == sa.bindparam("stream_id"))
# Postgres takes each column as an array, so that one short statement serves any number of streams.
_wanted = unnested(sources=sa.Text(), detectors=sa.Text())
_LOCK_POSTGRES = _HEADS.join(_wanted, sa.tuple_(*_NAME) == sa.tuple_(*_wanted.c))
_moved = unnested(ids=sa.BigInteger(), **{f"new_{f}": streams.c[f].type for f in _PROGRESS})
_ADVANCE_POSTGRES = (
    streams.update()
    .where(streams.c.id == _moved.c.ids)
    .values({field: _moved.c[f"new_{field}"] for field in _PROGRESS})
)


@dataclass(frozen=True)
class Overview:
    """A stream at a glance. `record` and `summary` are None until its first recalibration."""

    name: StreamName
    created_at: datetime
    last_score_at: datetime | None
    failed_at: datetime | None
    record: Threshold | None
    summary: Summary | None


def named(name: StreamName) -> Condition:
    return (streams.c.source == name.source) & (streams.c.detector == name.detector)


def find(connection: Connection, name: StreamName) -> int | None:
    stream_id: int | None = connection.scalar(sa.select(streams.c.id).where(named(name)))
    return stream_id


def name_of(connection: Connection, stream_id: int) -> StreamName | None:
    row = connection.execute(sa.select(*_NAME).where(streams.c.id == stream_id)).first()
    return StreamName(*row) if row else None


def members_of(connection: Connection, stream_id: int) -> list[str]:
    """The names of a panel's members. Empty for a plain stream."""
    text = connection.scalar(sa.select(streams.c.members).where(streams.c.id == stream_id))
    return list(json.loads(text or "[]"))


def require(connection: Connection, name: StreamName) -> int:
    if (stream_id := find(connection, name)) is not None:
        return stream_id
    siblings = sa.select(streams.c.detector).where(streams.c.source == name.source)
    detectors = connection.scalars(siblings.order_by(streams.c.detector).limit(20)).all()
    if not detectors:
        raise NotFoundError(f"There is no source {name.source}. Posting scores creates it.")
    raise NotFoundError(
        f"Source {name.source} has no detector {name.detector!r}. "
        f"It has: {', '.join(map(repr, detectors))}."
    )


def ensure(
    connection: Connection,
    name: StreamName,
    now: datetime,
    limits: StreamLimits,
    caller: Caller = ANONYMOUS,
) -> int:
    """The stream's id, after creating it if need be."""
    if refused := ensure_all(connection, {name: caller}, now, limits):
        raise refused[name]
    return require(connection, name)


def ensure_all(
    connection: Connection,
    callers: Mapping[StreamName, Caller],
    now: datetime,
    limits: StreamLimits,
    vet: Callable[[StreamName, list[str]], None] = lambda name, members: None,
) -> dict[StreamName, GuardcalError]:
    """Create those that do not exist, in a few statements. Gives why any of them was refused.

    `vet` sees each new name with its members, if it is a panel's, and may raise to refuse it.
    """
    # One creator at a time keeps the limit exact, and no change of policy can miss a new stream.
    policies.lock(connection)
    wanted = sa.tuple_(*_NAME).in_([(name.source, name.detector) for name in callers])
    existing = {StreamName(*row) for row in connection.execute(sa.select(*_NAME).where(wanted))}
    if not (missing := sorted(callers.keys() - existing)):
        return {}
    counts = sa.select(streams.c.created_by, sa.func.count()).group_by(streams.c.created_by)
    created = Counter(dict(connection.execute(counts).all()))
    stored, weights = created.total(), panels.all_weights(connection)
    rows: list[dict[str, object]] = []
    refused: dict[StreamName, GuardcalError] = {}
    for name in missing:
        tenant, members = tenant_of(callers[name]), list(weights.get(name.detector, ()))
        try:
            vet(name, members)
            limits.check(name, callers[name], stored + len(rows), created[tenant])
        except GuardcalError as error:
            refused[name] = error
        else:
            created[tenant] += 1
            listed = json.dumps(members) if members else None
            rows.append({**vars(name), "created_by": tenant, "members": listed})
    if rows:
        _insert(connection, rows, now)
    return refused


def _insert(connection: Connection, rows: list[dict[str, object]], now: datetime) -> None:
    new = streams.insert().values(created_at=now, last_seq=0).returning(streams.c.id)
    state = stream_state.insert().values(
        revision=0,
        epoch=0,
        cursor=0,
        # Not at once: an empty version 1 would race with the scores that created it.
        due_at=now + timedelta(seconds=10),
        flag="above",
        baseline_after=0,
        accept_requested=False,
        overrides="{}",
    )
    connection.execute(state, [{"stream_id": id_} for id_ in connection.scalars(new, rows)])


def lock(connection: Connection, names: Collection[StreamName]) -> dict[StreamName, Head]:
    """Lock those of the streams that exist. All writers lock in name order, to avoid deadlock."""
    sources, detectors = [name.source for name in names], [name.detector for name in names]
    if is_sqlite(connection):
        pairs = list(zip(sources, detectors, strict=True))
        rows = connection.execute(_LOCK_SQLITE, {"names": pairs}).all()
    else:
        rows = connection.execute(
            _LOCK_POSTGRES, {"sources": sources, "detectors": detectors}
        ).all()
    return {StreamName(source, detector): _head(*head) for source, detector, *head in rows}


def _head(*columns: Any) -> Head:
    *fields, cutoffs, members = columns
    if cutoffs or members:
        fields += [cutoffs and CUTOFFS.validate_json(cutoffs), tuple(json.loads(members or "[]"))]
    return Head(*fields)


def advance(connection: Connection, heads: Collection[Head]) -> None:
    if is_sqlite(connection):
        rows = [{f: getattr(head, f) for f in ("stream_id", *_PROGRESS)} for head in heads]
        connection.execute(_ADVANCE_SQLITE, rows)
    else:
        columns = {f"new_{f}": [getattr(head, f) for head in heads] for f in _PROGRESS}
        connection.execute(_ADVANCE_POSTGRES, {"ids": [h.stream_id for h in heads], **columns})


def delete(connection: Connection, stream_id: int) -> bool:
    """Free the name now, and leave the stream's large tables to the pruner."""
    if not connection.execute(streams.delete().where(streams.c.id == stream_id)).rowcount:
        return False
    connection.execute(deleted_streams.insert().values(stream_id=stream_id))
    return True


def names(connection: Connection, selection: Selection) -> dict[int, StreamName]:
    query = sa.select(streams.c.id, *_NAME).where(selected(connection, streams, selection))
    rows = connection.execute(query.order_by(streams.c.id))
    return {row.id: StreamName(row.source, row.detector) for row in rows}


def overviews(
    connection: Connection, selection: Selection, *, limit: int, after: StreamName | None = None
) -> list[Overview]:
    """A page of streams, in name order."""
    state = stream_state.c
    query = (
        sa.select(streams, state.failed_at, state.record, state.summary)
        .join(stream_state)
        .where(selected(connection, streams, selection))
        .order_by(*_NAME)
        .limit(limit)
    )
    if after:
        query = query.where(sa.tuple_(*_NAME) > (after.source, after.detector))
    return [
        Overview(
            name=StreamName(row.source, row.detector),
            created_at=row.created_at,
            last_score_at=row.last_score_at,
            failed_at=row.failed_at,
            record=_readable(RECORD, row.record),
            summary=_readable(SUMMARY, row.summary),
        )
        for row in connection.execute(query)
    ]


def _readable(codec: TypeAdapter[_T], text: str | None) -> _T | None:
    """The decoded value, or None if a later release wrote it: one must not hide the others."""
    try:
        return codec.validate_json(text) if text else None
    except ValidationError:
        return None
