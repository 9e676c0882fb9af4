"""What Citus costs: its two-phase commits, and the coordinator's share of the work.

    python -m benchmarks.cluster [--commits 500] [--requests 100]

Needs Citus in the Postgres on PATH. Starts one plain Postgres, and a coordinator with two workers,
on loopback and with durable commits.
"""

import argparse
import time
import uuid
from collections import defaultdict
from contextlib import closing
from statistics import median

import numpy as np
import psycopg

from benchmarks.speed import load, peers, shapes
from benchmarks.speed.report import figure
from benchmarks.tables import print_table
from guardcal.domain.batch import NO_TIME, Batch
from guardcal.domain.names import StreamName
from guardcal.domain.stream_limits import StreamLimits
from guardcal.runtime import clock
from guardcal.storage.db.database import Database
from guardcal.storage.db.migrate import migrate
from guardcal.workflows.ingest import ingest
from tests.support.citus import Cluster
from tests.support.postgres import Postgres
from tests.support.server import Server


def bare(number):
    return f"/v1/sources/bare{number % load.SOURCES}/scores", load.plain_body(number % load.BODIES)


def trickles(number):
    return shapes.fleet(number * shapes.REQUESTS_PER_TURN)


SHAPES = {
    "1,000 bare scores": bare,
    "1,000 with id, group and tag": shapes.detailed,
    "Ten such for each of 100 streams": trickles,
}
WARMING_REQUESTS = 20
"""Enough to give every stream a threshold."""


def commit_small(database):
    """Milliseconds to store ten scores with an idempotency key."""
    columns = np.linspace(0, 1, 10), np.full(10, NO_TIME), np.zeros(10, bool)
    batch = Batch(StreamName("small"), *columns, None, b"digest", idempotency_key=uuid.uuid4().hex)
    started = time.perf_counter()
    ingest(database, [batch], clock.now, StreamLimits(10_000))
    return (time.perf_counter() - started) * 1e3


def small_commits(postgres, cluster, count):
    """The setups take turns, in five rounds."""
    setups = {
        "One Postgres": (postgres.url(), [postgres]),
        "Citus": (cluster.url, [cluster.coordinator, *cluster.workers]),
    }
    taken, cpu = defaultdict(list), defaultdict(float)
    for _ in range(5):
        for name, (url, nodes) in setups.items():
            with closing(Database(url)) as database:
                commit_small(database)
                cpu[name] -= sum(peers.cpu_seconds(node.pid) for node in nodes)
                taken[name] += [commit_small(database) for _ in range(count // 5)]
                cpu[name] += sum(peers.cpu_seconds(node.pid) for node in nodes)
    for name, times in taken.items():
        yield [name, figure(median(times), "ms"), figure(cpu[name] / len(times) * 1e3, "ms")]


def used(nodes):
    """For each node, its CPU seconds and its bytes of WAL so far."""
    found = []
    for node in nodes:
        with psycopg.connect(node.url()) as connection:
            (wal,) = connection.execute("SELECT pg_current_wal_insert_lsn() - '0/0'").fetchone()
        found.append((peers.cpu_seconds(node.pid), float(wal)))
    return np.array(found)


def cost(nodes, request, count):
    """What each node uses for one score, until the monitors have seen it."""
    url, key = nodes[0].url(), uuid.uuid4().hex
    with Server(url, admin_key=key) as server:
        for numbers in (range(WARMING_REQUESTS), range(count)):
            before = used(nodes)
            load.post_all(server.url, key, map(request, numbers))
            load.calibrated(url)
        return (used(nodes) - before) / (count * load.BATCH)


def shares(postgres, cluster, count):
    for name, request in SHAPES.items():
        (alone,) = cost([postgres], request, count)
        first, *workers = cost([cluster.coordinator, *cluster.workers], request, count)
        each = (alone, first, sum(workers))
        yield [name, *(f"{figure(cpu * 1e6, 'µs')}, {figure(wal, 'B')}" for cpu, wal in each)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=500)
    parser.add_argument("--requests", type=int, default=100)
    options = parser.parse_args()
    with Postgres() as postgres, Cluster() as cluster:
        for url in (postgres.url(), cluster.url):
            with closing(Database(url)) as database:
                migrate(database, distribute=url == cluster.url)
        columns = ["A commit of ten scores", "Median time", "The databases' CPU"]
        print_table(columns, small_commits(postgres, cluster, options.commits))
        columns = [
            "CPU and WAL for a score, in requests of",
            "One Postgres",
            "Coordinator",
            "Both workers",
        ]
        print_table(columns, shares(postgres, cluster, options.requests))


if __name__ == "__main__":
    main()
