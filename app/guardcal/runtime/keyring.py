"""API keys, in memory, so that checking one costs no query and outlasts a database outage."""

import hmac
import threading

from guardcal.domain.access import ADMIN, Caller, digest_of
from guardcal.storage import keys
from guardcal.storage.db.database import Database


class Keyring:
    def __init__(self, database: Database, admin_key: str) -> None:
        self._database = database
        # A secret read from a file ends in a newline, which no header can carry.
        self._admin_digest = digest_of(admin_key.strip())
        self._callers: dict[bytes, Caller] = {}
        self._fingerprint: object = None
        self._refreshing = threading.Lock()

    def caller(self, secret: str) -> Caller | None:
        digest = digest_of(secret)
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
            # Of what was loaded: a key issued between the two queries, then revoked, must go too.
            self._fingerprint = generation, keys.fingerprint_of(found.values())
