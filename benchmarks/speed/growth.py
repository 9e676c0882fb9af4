"""A service with 1,000 streams against one with 100, each stream with a full default window."""

import time
import uuid
from dataclasses import dataclass

import psutil

from benchmarks.speed import load
from benchmarks.speed.report import alone, compared
from tests.support.server import Server

REQUESTS_PER_STREAM = 10
IDLE_SECONDS = 20


@dataclass(frozen=True)
class Costs:
    seconds: float
    megabytes: float
    idle_percent: float


def fill(postgres, streams):
    def request(number):
        turn, stream = divmod(number, streams)
        return f"/v1/sources/s{stream}/scores", load.plain_body((stream + turn) % 101)

    key = uuid.uuid4().hex
    with Server(postgres.new_database(), admin_key=key) as server:
        started = time.perf_counter()
        load.post_all(server.url, key, map(request, range(streams * REQUESTS_PER_STREAM)))
        load.calibrated(server.database_url)
        seconds = time.perf_counter() - started
        # The last routine moves are published a few seconds later.
        time.sleep(15)
        served = server.call("GET", "/v1/thresholds")["thresholds"]
        full = [record["n"] == REQUESTS_PER_STREAM * load.BATCH for record in served]
        assert sum(full) >= 0.99 * streams, "more than a rare false alarm restarted windows"
        process = psutil.Process(server.process.pid)
        return Costs(seconds, process.memory_info().rss / 1e6, process.cpu_percent(IDLE_SECONDS))


def measure(postgres, _):
    few, many = fill(postgres, 100), fill(postgres, 1_000)
    name = "1,000 streams / 100"
    yield compared(f"{name}: time to fill", [many.seconds], [few.seconds], "s", at_most=12)
    yield compared(f"{name}: resident memory", [many.megabytes], [few.megabytes], "MB", at_most=12)
    yield compared(f"{name}: CPU when idle", [many.idle_percent], [few.idle_percent], "% of a core")
    yield alone("Resident memory, 1,000 full windows", many.megabytes, "MB", at_most=500)
