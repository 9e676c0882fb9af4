"""The record of who changed what."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic_core import to_json

from guardcal.domain.access import Caller, Selection
from guardcal.domain.names import StreamName
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import selected
from guardcal.storage.db.tables import events

EventKind = Literal[
    "policy",
    "rules",
    "panel",
    "attacks",
    "pin",
    "unpin",
    "pin_expired",
    "accept",
    "removal",
    "review",
    "deletion",
    "key_created",
    "key_revoked",
]
_KEY_KINDS = ("key_created", "key_revoked")

_c, _later = events.c, events.alias().c
# Events outlive a deleted stream, whose name another may take.
_NOT_OF_A_DELETED_STREAM = ~sa.exists().where(
    _later.source == _c.source,
    _later.detector == _c.detector,
    _later.kind == "deletion",
    _later.id >= _c.id,
)


@dataclass(frozen=True)
class Event:
    """`actor` is the key's name. `kind` may gain values in later releases."""

    id: int
    at: datetime
    kind: EventKind
    actor: str
    source: str | None
    detector: str | None
    detail: dict[str, Any]


def add(
    connection: Connection,
    kind: EventKind,
    caller: Caller,
    now: datetime,
    detail: Mapping[str, object] | None = None,
    *,
    source: str | None = None,
    detector: str | None = None,
) -> None:
    row = {"at": now, "kind": kind, "actor": caller.name, "source": source, "detector": detector}
    connection.execute(events.insert().values(**row, detail=to_json(detail or {}).decode()))


def listing(
    connection: Connection,
    selection: Selection,
    *,
    limit: int,
    with_keys: bool = False,
    before: int | None = None,
) -> list[Event]:
    """A page of events, newest first."""
    query = sa.select(events).where(selected(connection, events, selection))
    if not with_keys:
        query = query.where(_c.kind.not_in(_KEY_KINDS))
    if before is not None:
        query = query.where(_c.id < before)
    return _read(connection, query.order_by(_c.id.desc()).limit(limit))


def affecting(
    connection: Connection, name: StreamName, since: datetime, until: datetime
) -> list[Event]:
    """Changes to a stream and to what it inherits, oldest first. The latter have no source."""
    query = sa.select(events).where(
        (_c.source == name.source) | _c.source.is_(None),
        (_c.detector == name.detector) | _c.detector.is_(None),
        _c.kind.not_in(_KEY_KINDS),
        _c.at >= since,
        _c.at < until,
        _NOT_OF_A_DELETED_STREAM,
    )
    return _read(connection, query.order_by(_c.id))


def latest(
    connection: Connection,
    selection: Selection,
    *,
    limit: int,
    kind: EventKind | None = None,
    since: datetime | None = None,
) -> list[Event]:
    """Changes to streams that still exist, newest first."""
    query = sa.select(events).where(
        selected(connection, events, selection), _c.source.is_not(None), _NOT_OF_A_DELETED_STREAM
    )
    if kind is not None:
        query = query.where(_c.kind == kind)
    if since is not None:
        query = query.where(_c.at >= since)
    return _read(connection, query.order_by(_c.id.desc()).limit(limit))


def _read(connection: Connection, query: sa.Select[Any]) -> list[Event]:
    rows = connection.execute(query).mappings()
    return [Event(**{**row, "detail": json.loads(row["detail"])}) for row in rows]
