"""Whether the database's size and the process's memory level off under steady ingest.

    python -m benchmarks.soak [--seconds 300] [--rate 5000]

Starts a Postgres and a service of its own on loopback. Time is compressed: everything is kept for
20 s, and the pruner and autovacuum run every few seconds. Fails if the last third of the run
takes over a tenth more room than the middle third.
"""

import argparse
import itertools
import sys
import time
import uuid
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import psutil

from tests.support.load import sql
from tests.support.postgres import Postgres
from tests.support.server import Server

STREAMS, BATCH, SAMPLES, KEEP_SECONDS = 5, 500, 15, 20
MB = 1e6


class Sample(NamedTuple):
    seconds: float
    posted: int
    stored: int
    database_mb: float
    memory_mb: float


def soak(server: Server, seconds: float, rate: int) -> Iterator[Sample]:
    rng, began, taken = np.random.default_rng(0), time.monotonic(), 0
    for request in itertools.count(1):
        body = {"scores": rng.beta(1, 200, BATCH).tolist()}
        stream, key = server.stream(f"s{request % STREAMS}"), {"Idempotency-Key": uuid.uuid4().hex}
        stream.request("POST", "/scores", json=body, headers=key).raise_for_status()
        time.sleep(max(began + request * BATCH / rate - time.monotonic(), 0))
        if (elapsed := time.monotonic() - began) >= (taken + 1) * seconds / SAMPLES:
            yield measure(server, elapsed, request * BATCH)
            if (taken := taken + 1) == SAMPLES:
                return


def measure(server: Server, seconds: float, posted: int) -> Sample:
    query = "SELECT count(*), pg_database_size(current_database()) FROM scores"
    ((stored, size),) = sql(server.database_url, query)
    memory = psutil.Process(server.process.pid).memory_info().rss
    return Sample(seconds, posted, stored, size / MB, memory / MB)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--rate", type=int, default=5_000, help="scores a second")
    options = parser.parse_args()
    keep = {f"keep_{x}_seconds": KEEP_SECONDS for x in ("scores", "history", "idempotency_keys")}
    samples = []
    print(*(f"{name:>12}" for name in Sample._fields))
    with (
        Postgres(autovacuum_naptime=2) as postgres,
        Server(postgres.new_database(), prune_seconds=2, **keep) as server,
    ):
        for sample in soak(server, options.seconds, options.rate):
            print(*(f"{value:>12,.0f}" for value in sample), flush=True)
            samples.append(sample)
    _, middle, last = (third.max(axis=0)[-2:] for third in np.split(np.array(samples), 3))
    database, memory = last / middle
    print(f"Peak of the last third over the middle's: database {database:.2f}, memory {memory:.2f}")
    sys.exit(int(max(database, memory) > 1.1))


if __name__ == "__main__":
    main()
