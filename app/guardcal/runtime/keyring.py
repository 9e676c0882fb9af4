"""API keys, in memory, so that checking one costs no query and outlasts a database outage."""

import hmac
import threading

from guardcal.domain.access import ADMIN, Caller, digest_of
from guardcal.storage import keys
from guardcal.storage.database import Database


class Keyring:
    def __init__(self, database: Database, admin_key: str) -> None:
        self._database = database
        self._admin_digest = digest_of(admin_key)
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
            fingerprint = keys.fingerprint(connection)
            if fingerprint != self._fingerprint:
                self._callers = {
                    digest: Caller(key.name, key.scopes, key.sources)
                    for digest, key in keys.by_digest(connection).items()
                }
                self._fingerprint = fingerprint
