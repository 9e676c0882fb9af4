"""API keys, in memory, so that checking one costs no query and outlasts a database outage."""

import hmac
import threading

from guardcal.domain.access import ADMIN, Caller, digest_of
from guardcal.runtime import sessions
from guardcal.storage import keys
from guardcal.storage.db.database import Database


class Keyring:
    def __init__(self, database: Database, admin_key: str) -> None:
        self._database = database
        # A secret read from a file ends in a newline, which no header can carry.
        self._admin_key = admin_key.strip()
        self._admin_digest = digest_of(self._admin_key)
        self._callers: dict[bytes, Caller] = {}
        self._digests: dict[str, bytes] = {}
        """Each key's hash, by its id."""
        self._fingerprint: object = None
        self._refreshing = threading.Lock()

    def caller(self, secret: str) -> Caller | None:
        return self._holder(digest_of(secret))

    @property
    def seed(self) -> bytes:
        """A secret that every replica has, and the database does not."""
        return sessions.stretched(self._admin_key, b"guardcal keys")

    def open_session(self, secret: str) -> str | None:
        """A token that stands for this key, and does not give it away."""
        if (caller := self.caller(secret)) is None:
            return None
        return sessions.new_token(self._admin_key, caller.key_id or 0, digest_of(secret))

    def caller_in_session(self, token: str) -> Caller | None:
        digest = self._digests.get(sessions.claimed_key(token), self._admin_digest)
        return self._holder(digest) if sessions.is_valid(token, self._admin_key, digest) else None

    def _holder(self, digest: bytes) -> Caller | None:
        return (
            ADMIN if hmac.compare_digest(digest, self._admin_digest) else self._callers.get(digest)
        )

    def refresh(self) -> None:
        with self._refreshing, self._database.read() as connection:
            generation = self._database.generation
            if (generation, keys.fingerprint(connection)) == self._fingerprint:
                return
            found = keys.by_digest(connection)
            self._callers = {
                digest: Caller(key.name, key.scopes, key.sources, key.id)
                for digest, key in found.items()
            }
            self._digests = {str(key.id): digest for digest, key in found.items()}
            # Of what was loaded: a key issued between the two queries, then revoked, must go too.
            self._fingerprint = generation, keys.fingerprint_of(found.values())
