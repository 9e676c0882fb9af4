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
    "attacks",
    "pin",
    "unpin",
    "accept",
    "removal",
    "review",
    "deletion",
    "key_created",
    "key_revoked",
]
_KEY_KINDS = ("key_created", "key_revoked")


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
        query = query.where(events.c.kind.not_in(_KEY_KINDS))
    if before is not None:
        query = query.where(events.c.id < before)
    return _read(connection, query.order_by(events.c.id.desc()).limit(limit))


def affecting(
    connection: Connection, name: StreamName, since: datetime, until: datetime
) -> list[Event]:
    """Changes to a stream and to what it inherits, oldest first. The latter have no source."""
    c = events.c
    query = sa.select(events).where(
        (c.source == name.source) | c.source.is_(None),
        (c.detector == name.detector) | c.detector.is_(None),
        c.kind.not_in(_KEY_KINDS),
        c.at >= since,
        c.at < until,
    )
    return _read(connection, query.order_by(c.id))


def _read(connection: Connection, query: sa.Select[Any]) -> list[Event]:
    rows = connection.execute(query).mappings()
    return [Event(**{**row, "detail": json.loads(row["detail"])}) for row in rows]
