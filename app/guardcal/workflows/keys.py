"""Issuing and revoking API keys."""

import secrets
from collections.abc import Sequence
from datetime import datetime

from guardcal.domain.access import KEY_PREFIX, Caller, Key, Scope, digest_of
from guardcal.domain.errors import NotFoundError
from guardcal.storage import events, keys
from guardcal.storage.db.database import Database


def create_key(
    database: Database,
    name: str,
    scopes: Sequence[Scope],
    sources: Sequence[str],
    caller: Caller,
    now: datetime,
) -> tuple[Key, str]:
    """The key and its secret, which cannot be had again."""
    secret = KEY_PREFIX + secrets.token_urlsafe(32)
    with database.write() as connection:
        key = keys.add(connection, name, digest_of(secret), scopes, sources, now)
        events.add(connection, "key_created", caller, now, vars(key))
    return key, secret


def revoke_key(database: Database, key_id: int, caller: Caller, now: datetime) -> None:
    with database.write() as connection:
        if (key := keys.delete(connection, key_id)) is None:
            raise NotFoundError(f"There is no key {key_id}.")
        events.add(connection, "key_revoked", caller, now, vars(key))
