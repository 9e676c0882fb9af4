"""Every stream's threshold, in memory and ready to send."""

import hashlib
import threading
from dataclasses import dataclass

from guardcal.domain.access import Selection
from guardcal.domain.names import StreamName
from guardcal.runtime.name_index import NameIndex
from guardcal.runtime.worker_signal import WorkerSignal
from guardcal.storage import records
from guardcal.storage.db.database import Connection, Database
from guardcal.storage.records import ServedRecord


@dataclass(frozen=True)
class CachedThreshold:
    stream_id: int
    revision: int
    body: bytes
    etag: str
    of_panel: bool


def etag_of(body: bytes) -> str:
    return f'"{hashlib.blake2b(body, digest_size=12).hexdigest()}"'


class ThresholdCache:
    def __init__(self, database: Database, signal: WorkerSignal) -> None:
        self._database, self._signal = database, signal
        self._entries: dict[StreamName, CachedThreshold] = {}
        self._index: NameIndex | None = None
        """Dropped when a stream comes or goes, and made again by the next listing."""
        self._fingerprint: object = None
        self._last_seen = signal.last_sent()
        self._added = False
        self._generation = database.generation
        self._changing = threading.Lock()
        self._refreshing = threading.Lock()

    def get(self, name: StreamName) -> CachedThreshold | None:
        return self._entries.get(name)

    def entries(self) -> dict[StreamName, CachedThreshold]:
        with self._changing:
            return dict(self._entries)

    def covered(self, selection: Selection) -> list[tuple[StreamName, CachedThreshold]]:
        """In name order."""
        with self._changing:
            index = self._index = self._index or NameIndex(self._entries)
            entries = self._entries
        found = ((name, entries[name]) for name in index.covered(selection))
        return [each for each in found if selection.panels in (None, each[1].of_panel)]

    def put(self, current: ServedRecord, read_in: int | None = None) -> None:
        """`read_in` is the database's generation from before the record was read or made."""
        with self._changing:
            if read_in not in (None, self._database.generation):
                return
            # Its stream may have been deleted since, and that deletion already followed.
            if current.name not in self._entries:
                self._added, self._index = True, None
            _keep_newer(self._entries, current)

    def signal_change(self) -> None:
        """Tell the other workers to refresh before their next read.

        Call it before replying to a write, so that the caller's later reads reflect the write.
        """
        self._signal.send()

    def has_followed_signals(self) -> bool:
        return self._last_seen == self._signal.last_sent() and not self._database_replaced()

    def follow_signals(self) -> None:
        """Refresh if another worker has signalled a change. Waiting reads share one refresh."""
        sent = self._signal.last_sent()
        with self._refreshing:
            if self._last_seen not in (sent, self._signal.last_sent()) or self._database_replaced():
                self._refresh()

    def refresh(self) -> None:
        """Follow the database. While nothing changes, this is one small query."""
        with self._refreshing:
            self._refresh()

    def _database_replaced(self) -> bool:
        return self._generation != self._database.generation

    def _refresh(self) -> None:
        sent, generation = self._signal.last_sent(), self._database.generation
        with self._database.read() as connection:
            fingerprint = records.fingerprint(connection)
            if fingerprint != self._fingerprint or self._added or self._database_replaced():
                self._fingerprint, self._added = None, False
                self._reload(connection)
        self._fingerprint, self._last_seen, self._generation = fingerprint, sent, generation

    def _reload(self, connection: Connection) -> None:
        """Read what changed. Nothing is dropped until all is read, as the database may fail."""
        known = self.entries()
        revisions = records.revisions(connection)
        # Gone, or behind: after a restore or a failover, the database is still the truth.
        wrong = {
            name: entry
            for name, entry in known.items()
            if self._database_replaced() or revisions.get(entry.stream_id, -1) < entry.revision
        }
        held = {e.stream_id: e.revision for name, e in known.items() if name not in wrong}
        changed = [id for id, revision in revisions.items() if revision > held.get(id, 0)]
        found = records.current(connection, changed) if changed else ()
        with self._changing:
            entries = {n: e for n, e in self._entries.items() if wrong.get(n) is not e}
            for current in found:
                _keep_newer(entries, current)
            if wrong or len(entries) != len(self._entries):
                self._index = None
            self._entries = entries
        if wrong:
            self.signal_change()


def _keep_newer(entries: dict[StreamName, CachedThreshold], new: ServedRecord) -> None:
    """Store `new`, unless a faster thread has already stored a later revision."""
    old = entries.get(new.name)
    if new.record and (not old or (old.stream_id, old.revision) < (new.stream_id, new.revision)):
        body = new.record.encode()
        entries[new.name] = CachedThreshold(
            new.stream_id, new.revision, body, etag_of(body), new.of_panel
        )
