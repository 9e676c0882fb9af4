"""How long applying rules to 10,000 streams takes, and what it does to threshold reads.

Run from the repository's root: python -m benchmarks.rules

Starts a service of its own on loopback, first on a throwaway Postgres and then on SQLite.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from benchmarks.on_a_service import on_each_database, read_while
from benchmarks.tables import print_table
from guardcal.domain.names import StreamName
from guardcal.domain.stream_limits import StreamLimits
from guardcal.runtime import clock
from guardcal.storage import states, streams
from guardcal.storage.db.database import Database
from guardcal.storage.db.migrate import migrate
from tests.support.server import Server, eventually

STREAMS = 10_000
PATTERNS = {10: "t000*", 100: "t00*", 1_000: "t0*", 10_000: "t*"}
PATIENCE_SECONDS = 900


def create_streams(database):
    """Directly, since 10,000 posts would take most of the run."""
    migrate(database)
    with database.write() as connection:
        for number in range(STREAMS):
            streams.ensure(
                connection, StreamName(f"t{number:04}"), clock.now(), StreamLimits(STREAMS)
            )


def settle(database):
    """Seconds until no stream is waiting for recalibration."""

    def idle():
        time.sleep(0.2)
        with database.read() as connection:
            return not states.due(connection, clock.now())

    start = time.perf_counter()
    eventually(idle, PATIENCE_SECONDS)
    return time.perf_counter() - start


def apply(server, database, rules):
    """The streams that changed, the seconds to the reply, and those of recalibration after it."""
    start = time.perf_counter()
    reply = server.http.put("/v1/policy/rules", json={"rules": rules}).raise_for_status()
    seconds = time.perf_counter() - start
    catching_up = settle(database)
    return reply.content.count(b'"changes"'), seconds, catching_up


def rows(server, database):
    rules = []
    with ThreadPoolExecutor(1) as pool:
        idle = read_while(server, "t0000", pool.submit(time.sleep, 3))
        yield "idle", "-", "-", f"{idle[0]:.1f} ms", f"{idle[1]:.1f} ms", f"{idle[2]:.0f} ms"
        for step, (expected, pattern) in enumerate(PATTERNS.items()):
            rules.append({"source": pattern, "policy": {"budget": 0.03 + step / 100}})
            task = pool.submit(apply, server, database, rules)
            busy = read_while(server, "t0000", task)
            changed, seconds, catching_up = task.result()
            assert changed == expected, changed
            ratios = (f"{ratio:.1f}x idle" for ratio in busy[:2] / idle[:2])
            times = f"{1000 * seconds:.0f} ms", f"{catching_up:.1f} s"
            yield f"{changed:,}", *times, *ratios, f"{busy[2]:.0f} ms"


def measure(url):
    with closing(Database(url)) as database:
        create_streams(database)
        time.sleep(10)  # A new stream is first due after this long.
        with Server(url) as server:
            settle(database)
            header = ("Streams changed", "Apply", "All recalibrated", "Median read", "p99", "Most")
            print_table(header, rows(server, database))


if __name__ == "__main__":
    on_each_database(measure)
