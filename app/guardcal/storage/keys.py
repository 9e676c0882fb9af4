"""API keys, of which only a hash is stored."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from guardcal.domain.access import Grant, Key
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import upsert
from guardcal.storage.db.tables import keys

_FINGERPRINT = sa.select(sa.func.count(), sa.func.coalesce(sa.func.sum(keys.c.id), 0))


@dataclass(frozen=True)
class Origin:
    """What lets a retry under the same Idempotency-Key find the key that was issued."""

    request: bytes
    salt: bytes


@dataclass(frozen=True)
class StoredKey:
    key: Key
    digest: bytes
    salt: bytes
    """Empty if the key has no origin."""


def add(
    connection: Connection, grant: Grant, digest: bytes, now: datetime, origin: Origin | None
) -> StoredKey:
    """The new key, or the one that the same request has already made."""
    new = upsert(connection, keys).values(
        name=grant.name,
        digest=digest,
        scopes=json.dumps(grant.scopes),
        sources=json.dumps(grant.sources),
        created_at=now,
        **(vars(origin) if origin else {}),
    )
    # An update that changes nothing, so that the earlier row is returned.
    either = new.on_conflict_do_update(index_elements=["request"], set_={"name": keys.c.name})
    row = connection.execute(either.returning(keys)).one()
    return StoredKey(_key(row), row.digest, row.salt or b"")


def forget_origins(connection: Connection, before: datetime) -> int:
    """After this, nothing can give these keys' secrets again."""
    old = keys.update().where(keys.c.request.is_not(None), keys.c.created_at < before)
    return connection.execute(old.values(request=None, salt=None)).rowcount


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
