"""Writers that keep posting through faults, and what the database then holds."""

import itertools
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import httpx
import sqlalchemy as sa

from guardcal.storage.db.database import Database
from tests.support.server import Server, eventually


@contextmanager
def replicas(count, database_url, *arguments, **settings):
    """Servers that are all started at the same moment."""
    with ExitStack() as stack:
        servers = [Server(database_url, *arguments, **settings) for _ in range(count)]
        for server in servers:
            stack.push(server).start(wait=False)
        for server in servers:
            eventually(server.is_ready, 150)
        yield servers


def sql(database_url, statement):
    with closing(Database(database_url)) as database, database.write() as connection:
        result = connection.execute(sa.text(statement))
        return result.all() if result.returns_rows else None


def stored(database_url, source):
    """The stream's scores, in order of seq, which must have no gap."""
    rows = sql(
        database_url,
        "SELECT seq, score FROM scores JOIN streams ON streams.id = stream_id "
        f"WHERE source = '{source}' ORDER BY seq",
    )
    assert [seq for seq, _ in rows] == list(range(1, len(rows) + 1))
    return [score for _, score in rows]


class Writers:
    """Each sends a request to any server, and again to any until it is acknowledged.

    Half rely on an Idempotency-Key, and half on ids. No two scores are the same number.
    """

    def __init__(self, servers, sources, *, count=4, pause=0.02):
        self.acknowledged, self.outcomes = defaultdict(list), Counter()
        self._servers, self._sources, self._pause = servers, sources, pause
        self._count, self._stop, self._lock = count, threading.Event(), threading.Lock()

    def __enter__(self):
        self._pool = ThreadPoolExecutor(self._count)
        self._running = [self._pool.submit(self._write, n) for n in range(self._count)]
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for writer in self._running:
            writer.result()

    def wait_for(self, requests):
        """Until this many more have been acknowledged."""
        target = self.outcomes[200] + requests
        eventually(lambda: self.outcomes[200] >= target or any(w.done() for w in self._running), 90)

    def _write(self, writer):
        rng = random.Random(writer)
        for number in itertools.count():
            if self._stop.is_set():
                return
            source, scores = rng.choice(self._sources), [rng.random() for _ in range(40)]
            if writer % 2:
                items, headers = scores, {"Idempotency-Key": f"{writer}-{number}"}
            else:
                items, headers = [{"score": s, "id": repr(s)} for s in scores], {}
            request = {"json": {"scores": items}, "headers": headers}
            eventually(lambda s=source, r=request: self._sent(rng, s, r), 90)
            self.acknowledged[source].extend(scores)
            if number % 5 == 0:
                # As if the reply had been lost.
                self._sent(rng, source, request)
            time.sleep(self._pause)

    def _sent(self, rng, source, request):
        stream, outcome = rng.choice(self._servers).stream(source), "broken"
        with suppress(httpx.TransportError):
            outcome = stream.request("POST", "/scores", **request).status_code
        assert outcome in (200, 503, "broken")
        with self._lock:
            self.outcomes[outcome] += 1
        return outcome == 200
