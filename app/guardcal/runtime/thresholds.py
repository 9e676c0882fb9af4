"""Every stream's threshold, in memory and ready to send."""

import hashlib
import threading
from dataclasses import dataclass

from guardcal.domain.names import StreamName
from guardcal.storage import served
from guardcal.storage.database import Database
from guardcal.storage.served import Current


@dataclass(frozen=True)
class Entry:
    stream_id: int
    revision: int
    body: bytes
    etag: str


def etag_of(body: bytes) -> str:
    return f'"{hashlib.blake2b(body, digest_size=12).hexdigest()}"'


class ThresholdCache:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._entries: dict[StreamName, Entry] = {}
        self._fingerprint: object = None
        self._changing = threading.Lock()
        self._refreshing = threading.Lock()

    def get(self, name: StreamName) -> Entry | None:
        return self._entries.get(name)

    def entries(self) -> dict[StreamName, Entry]:
        with self._changing:
            return dict(self._entries)

    def put(self, current: Current) -> None:
        """An older revision never replaces a newer one, whichever thread is the slower."""
        if current.record is None:
            return
        body = current.record.encode()
        new = Entry(current.stream_id, current.revision, body, etag_of(body))
        with self._changing:
            old = self._entries.get(current.name)
            if old is None or (old.stream_id, old.revision) < (new.stream_id, new.revision):
                self._entries[current.name] = new

    def refresh(self) -> None:
        """Follow the database. While nothing changes, this is one small query."""
        with self._refreshing, self._database.read() as connection:
            known = self.entries()
            fingerprint = served.fingerprint(connection)
            if fingerprint == self._fingerprint:
                return
            revisions = served.revisions(connection)
            # Gone, or behind: after a restore or a failover, the database is still the truth.
            self._drop(
                {n: e for n, e in known.items() if revisions.get(e.stream_id, -1) < e.revision}
            )
            held = {entry.stream_id: entry.revision for entry in self.entries().values()}
            changed = [id for id, revision in revisions.items() if revision > held.get(id, 0)]
            for current in served.current(connection, changed) if changed else ():
                self.put(current)
            self._fingerprint = fingerprint

    def _drop(self, entries: dict[StreamName, Entry]) -> None:
        with self._changing:
            for name, entry in entries.items():
                if self._entries.get(name) is entry:
                    del self._entries[name]
