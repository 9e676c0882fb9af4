"""Issuing and revoking API keys.

A retry must get the same secret, which is never stored. So a secret asked for under an
Idempotency-Key is derived from that key, a stored random salt, and a seed from the admin key.
"""

import base64
import hmac
import secrets
from dataclasses import dataclass, field
from datetime import datetime

from guardcal.domain.access import KEY_PREFIX, Caller, Grant, Key, digest_of
from guardcal.domain.errors import ConflictError, InvalidInputError, NotFoundError
from guardcal.storage import events, keys
from guardcal.storage.db.database import Database


@dataclass(frozen=True)
class Retry:
    """What lets a request for a key be made again."""

    idempotency_key: str
    seed: bytes = field(repr=False)

    def origin(self, caller: Caller) -> keys.Origin:
        request = digest_of(f"{caller.key_id} {self.idempotency_key}")
        return keys.Origin(request, salt=secrets.token_bytes(32))

    def secret(self, salt: bytes) -> str:
        return _as_secret(hmac.digest(self.seed, salt + self.idempotency_key.encode(), "sha256"))


@dataclass(frozen=True)
class IssuedKey:
    key: Key
    secret: str = field(repr=False)
    replayed: bool = False


def create_key(
    database: Database, grant: Grant, caller: Caller, now: datetime, retry: Retry | None = None
) -> IssuedKey:
    origin = retry.origin(caller) if retry else None
    secret = retry.secret(origin.salt) if retry and origin else _as_secret(secrets.token_bytes(32))
    with database.write() as connection:
        stored = keys.add(connection, grant, digest_of(secret), now, origin)
        if retry and stored.digest != digest_of(secret):
            return _replay(stored, grant, retry)
        events.add(connection, "key_created", caller, now, vars(stored.key))
    return IssuedKey(stored.key, secret)


def _replay(stored: keys.StoredKey, grant: Grant, retry: Retry) -> IssuedKey:
    key, secret = stored.key, retry.secret(stored.salt)
    if Grant(key.name, key.scopes, key.sources) != grant:
        raise InvalidInputError(
            f"This Idempotency-Key already issued key {key.id}, with a different body. "
            "Retry with the same body, or use a new Idempotency-Key."
        )
    if digest_of(secret) != stored.digest:
        raise ConflictError(
            f"This Idempotency-Key issued key {key.id} under another GUARDCAL_ADMIN_KEY, so its "
            "secret cannot be shown again. Revoke it, and then retry."
        )
    return IssuedKey(key, secret, replayed=True)


def _as_secret(bits: bytes) -> str:
    return KEY_PREFIX + base64.urlsafe_b64encode(bits).decode().rstrip("=")


def revoke_key(database: Database, key_id: int, caller: Caller, now: datetime) -> None:
    with database.write() as connection:
        if (key := keys.delete(connection, key_id)) is None:
            raise NotFoundError(f"There is no key {key_id}.")
        events.add(connection, "key_revoked", caller, now, vars(key))
