"""Recalibrating large windows, through the product's own workflows."""

import time
import tracemalloc
from collections import defaultdict
from contextlib import closing

import numpy as np
import psycopg

from benchmarks.speed.report import compared
from guardcal.domain.access import ANONYMOUS
from guardcal.domain.batch import NO_TIME, Batch
from guardcal.domain.names import StreamName
from guardcal.domain.stream_limits import StreamLimits
from guardcal.runtime import clock
from guardcal.runtime.settings import load_settings
from guardcal.storage.db.database import Database
from guardcal.storage.db.migrate import migrate
from guardcal.workflows.ingest import ingest
from guardcal.workflows.policy import change_stream_policy
from guardcal.workflows.recalibrate import recalibrate
from tests.support.simulate import benign

SMALL, LARGE = 100_000, 1_000_000
# The window is the stream's newest rows, which spares Postgres finding them by time.
PERCENTILE = """
SELECT percentile_disc(0.98) WITHIN GROUP (ORDER BY score) FROM scores
WHERE stream_id = %s AND seq > %s
"""


class FullWindow:
    def __init__(self, database, size):
        self.database, self.size, self.name = database, size, StreamName(f"window-{size}")
        self.settings, self.rng, self.warm = load_settings(), np.random.default_rng(size), None
        policy = {"window_size": size}
        self.id, _ = change_stream_policy(
            database, self.name, policy, ANONYMOUS, clock.now(), StreamLimits(9)
        )
        for _ in range(size // SMALL):
            self.post(SMALL)
            self.recalibrate()

    def post(self, n):
        columns = benign(self.rng, n), np.full(n, NO_TIME), np.zeros(n, bool)
        ingest(
            self.database, [Batch(self.name, *columns, None, b"digest")], clock.now, StreamLimits(9)
        )

    def recalibrate(self):
        """Milliseconds, with reading the new scores and committing the threshold."""
        started = time.perf_counter()
        done = recalibrate(
            self.database,
            self.id,
            self.warm,
            tuning=self.settings.tuning,
            audience=self.settings.audience,
            now=clock.now(),
            force=True,
        )
        self.warm, self.last_seq = done.warm, done.last_seq
        return (time.perf_counter() - started) * 1e3

    def cold_peak_megabytes(self):
        self.warm = None
        tracemalloc.start()
        self.recalibrate()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 1e6


def percentile_in_sql(connection, window):
    started = time.perf_counter()
    connection.execute(PERCENTILE, [window.id, window.last_seq - window.size]).fetchone()
    return (time.perf_counter() - started) * 1e3


def measure(postgres, options):
    url, found = postgres.new_database(), defaultdict(list)
    with closing(Database(url)) as database, psycopg.connect(url, autocommit=True) as connection:
        migrate(database)
        windows = [FullWindow(database, size) for size in (SMALL, LARGE)]
        connection.execute("VACUUM ANALYZE scores")
        for _ in range(options.rounds):
            for window in windows:
                window.post(1_000)
                found["warm", window.size].append(window.recalibrate())
                window.warm = None
                found["cold", window.size].append(window.recalibrate())
            found["sql"].append(percentile_in_sql(connection, windows[1]))
        small, large = ([window.cold_peak_megabytes()] for window in windows)
        assert all(len(window.warm.evidence.window) == window.size for window in windows)
    name = "SQL percentile_disc / recalibrating a warm 1,000,000"
    yield compared(name, found["sql"], found["warm", LARGE], "ms", at_least=10)
    for kind in ("warm", "cold"):
        name = f"Window of 1,000,000 / 100,000: {kind} recalibration"
        yield compared(name, found[kind, LARGE], found[kind, SMALL], "ms", at_most=12)
    yield compared("Window of 1,000,000 / 100,000: peak memory", large, small, "MB", at_most=12)
