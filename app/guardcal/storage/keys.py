"""API keys, of which only a hash is stored."""

import json
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from guardcal.domain.access import Key, Scope
from guardcal.storage.db.database import Connection
from guardcal.storage.db.tables import keys

_FINGERPRINT = sa.select(sa.func.count(), sa.func.coalesce(sa.func.sum(keys.c.id), 0))


def add(
    connection: Connection,
    name: str,
    digest: bytes,
    scopes: Sequence[Scope],
    sources: Sequence[str],
    now: datetime,
) -> Key:
    new = keys.insert().values(
        name=name,
        digest=digest,
        scopes=json.dumps(scopes),
        sources=json.dumps(sources),
        created_at=now,
    )
    return _key(connection.execute(new.returning(keys)).one())


def delete(connection: Connection, key_id: int) -> Key | None:
    row = connection.execute(keys.delete().where(keys.c.id == key_id).returning(keys)).first()
    return _key(row) if row else None


def by_digest(connection: Connection) -> dict[bytes, Key]:
    """Every key, oldest first."""
    return {r.digest: _key(r) for r in connection.execute(sa.select(keys).order_by(keys.c.id))}


def fingerprint(connection: Connection) -> tuple[object, ...]:
    """A value that changes when a key is created or revoked, and is cheap enough to poll."""
    return tuple(connection.execute(_FINGERPRINT).one())


def fingerprint_of(found: Collection[Key]) -> tuple[object, ...]:
    return len(found), sum(key.id for key in found)


def _key(row: sa.Row[Any]) -> Key:
    scopes, sources = tuple(json.loads(row.scopes)), tuple(json.loads(row.sources))
    return Key(row.id, row.name, scopes, sources, row.created_at)
