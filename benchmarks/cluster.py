"""What Citus costs: its two-phase commits, and the coordinator's share of the work.

    python -m benchmarks.cluster [--commits 300] [--requests 200]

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
from benchmarks.traffic import print_table
from guardcal.storage.db.database import Database
from guardcal.storage.db.migrate import migrate
from tests.support.citus import Cluster
from tests.support.postgres import Postgres
from tests.support.server import Server

ONE_PHASE = "?options=-cguardcal.two_phase%3Don"
"""The trigger then takes its work for done. Only a benchmark can afford that."""


def bare(number):
    return f"/v1/sources/bare{number % load.SOURCES}/scores", load.plain_body(number % load.BODIES)


SHAPES = {
    "Bare scores, 1,000 a request": (bare, 1),
    "With id, group and tag, 1,000 a request": (shapes.detailed, 1),
    "1,000 streams, ten such scores each, 100 streams a request": (shapes.fleet, 20),
}
"""Each with the tens of requests that give all of its streams a threshold."""


def small_commits(urls, count):
    """Milliseconds for each post of ten scores with a key. The setups take turns."""
    taken = defaultdict(list)
    with Server(urls[0]) as plain, Server(urls[1]) as unsafe, Server(urls[2]) as safe:
        for number in range(count):
            for place, server in enumerate((plain, unsafe, safe)):
                body, key = {"scores": load.batch_of_scores(number)[:10]}, uuid.uuid4().hex
                stream, started = server.stream("small"), time.perf_counter()
                reply = stream.request(
                    "POST", "/scores", json=body, headers={"Idempotency-Key": key}
                )
                taken[place].append((time.perf_counter() - started) * 1e3)
                reply.raise_for_status()
    names = ("One Postgres", "Citus, forced to one phase", "Citus")
    for name, times in zip(names, taken.values(), strict=True):
        yield [name, figure(median(times), "ms"), f"{median(times) / median(taken[0]):.2f}"]


def used(nodes):
    """For each node, its CPU seconds and its bytes of WAL so far."""
    found = []
    for node in nodes:
        with psycopg.connect(node.url()) as connection:
            (wal,) = connection.execute("SELECT pg_current_wal_insert_lsn() - '0/0'").fetchone()
        found.append((peers.cpu_seconds(node.pid), float(wal)))
    return np.array(found)


def cost(nodes, request, warm_up, count):
    """What each node uses for one score, until the monitors have seen it."""
    url, key = nodes[0].url(), uuid.uuid4().hex
    with Server(url, admin_key=key) as server:
        for numbers in (range(10 * warm_up), range(count)):
            before = used(nodes)
            load.post_all(server.url, key, map(request, numbers))
            load.calibrated(url)
        return (used(nodes) - before) / (count * load.BATCH)


def shares(postgres, cluster, count):
    for name, (request, warm_up) in SHAPES.items():
        (alone,) = cost([postgres], request, warm_up, count)
        first, *workers = cost([cluster.coordinator, *cluster.workers], request, warm_up, count)
        each = (alone, first, sum(workers))
        yield [name, *(f"{figure(cpu * 1e6, 'µs')}, {figure(wal, 'B')}" for cpu, wal in each)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=int, default=300)
    parser.add_argument("--requests", type=int, default=200)
    options = parser.parse_args()
    with Postgres() as postgres, Cluster() as cluster:
        with closing(Database(cluster.url)) as database:
            migrate(database, distribute=True)
        urls = (postgres.url(), cluster.url + ONE_PHASE, cluster.url)
        print_table(
            ["A post of ten scores", "Median", "Ratio"], small_commits(urls, options.commits)
        )
        columns = ["CPU and WAL for a score", "One Postgres", "Coordinator", "Both workers"]
        print_table(columns, shares(postgres, cluster, options.requests))


if __name__ == "__main__":
    main()
