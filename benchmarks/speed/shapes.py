"""Ingest as deployments send it: with ids, groups and tags, to a few streams or to many."""

import json
import threading
import time
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from functools import cache
from statistics import median

import numpy as np

from benchmarks.speed import load, peers
from benchmarks.speed.report import alone, compared
from guardcal.storage import backlog
from guardcal.storage.db.database import Database
from tests.support.server import Server
from tests.support.simulate import benign

STREAMS = 1_000
SCORES_EACH = 10
STREAMS_PER_REQUEST = 100
REQUESTS_PER_TURN = STREAMS // STREAMS_PER_REQUEST
WARMING_TURNS = 40
"""They give each stream enough scores for a threshold."""


def detailed(number):
    body = load.detailed_body(number % load.BODIES).replace(b"@", uuid.uuid4().hex.encode())
    return f"/v1/sources/s{number % load.SOURCES}/scores", body


def cpu_seconds(postgres, server):
    return np.array([peers.cpu_seconds(server.process.pid), peers.cpu_seconds(postgres.pid)])


def timed_ingest(postgres, server, request, seconds):
    """Scores a second, and the CPU that each took. The clock runs until the monitors catch up."""
    # With a second key about, this one would get only its share of the event loop.
    key = server.settings["admin_key"]
    before, started = cpu_seconds(postgres, server), time.perf_counter()
    scores = load.post_all(server.url, key, load.during(seconds, request)) * load.BATCH
    load.calibrated(server.database_url)
    elapsed = time.perf_counter() - started
    return scores / elapsed, *((cpu_seconds(postgres, server) - before) / scores * 1e6)


def cpu_rows(name, service, database):
    yield alone(f"{name}: the service's CPU", service, "µs a score")
    yield alone(f"{name}: Postgres's CPU", database, "µs a score")


def measure_detailed(postgres, options):
    for number in range(load.BODIES):
        detailed(number)
    found = defaultdict(list)
    with Server(postgres.new_database(), admin_key=uuid.uuid4().hex) as server:
        for _ in range(options.rounds):
            found["ours"].append(timed_ingest(postgres, server, detailed, options.seconds))
            found["copy"].append(peers.raw_copy(server.database_url, load.BATCH))
        on_disk = peers.bytes_per_score(server.database_url)
    rates, *cpu = zip(*found["ours"], strict=True)
    name = "Ingest with id, group and tag"
    yield compared(f"{name} / raw COPY", rates, found["copy"], "scores/s", at_least=0.8)
    yield from cpu_rows(name, *map(median, cpu))
    yield alone("On disk, with id, group and tag", on_disk, "bytes")


@cache
def fleet_body(first, turn):
    """Ten scores from each of a hundred streams. The sender makes each @ and # unique."""
    drawn = benign(np.random.default_rng([first, turn]), (STREAMS_PER_REQUEST, SCORES_EACH))
    batches = [
        {
            "source": f"s{stream}",
            "idempotency_key": "@",
            "scores": [
                {"score": s, "id": f"@-{i:04}", "group": f"user-#-{i}", "tags": {"lang": "en"}}
                for i, s in enumerate(scores)
            ],
        }
        for stream, scores in enumerate(drawn.tolist(), first)
    ]
    return json.dumps({"batches": batches}).encode()


def fleet(number):
    turn, place = divmod(number, REQUESTS_PER_TURN)
    body = fleet_body(place * STREAMS_PER_REQUEST, turn % load.BODIES)
    unique = uuid.uuid4().hex.encode()
    return "/v1/scores", body.replace(b"@", unique).replace(b"#", unique[:6])


def longest_lag(database_url, done):
    """What `guardcal_recalibration_lag_seconds` would say, without the cost of a scrape."""
    lags = [0.0]
    with closing(Database(database_url)) as database:
        while not done.wait(2):
            with database.read() as connection:
                lags.append(backlog.measure(connection, datetime.now(UTC)).lag_seconds)
    return max(lags)


def measure_fleet(postgres, options):
    """One long round, on streams that already have a threshold."""
    for number in range(load.BODIES * REQUESTS_PER_TURN):
        fleet(number)
    key, done = uuid.uuid4().hex, threading.Event()
    with Server(postgres.new_database(), admin_key=key) as server:
        url = server.database_url
        load.post_all(server.url, key, map(fleet, range(WARMING_TURNS * REQUESTS_PER_TURN)))
        load.calibrated(url)
        copies = [peers.raw_copy(url, load.BATCH)]
        with ThreadPoolExecutor(1) as pool:
            lag = pool.submit(longest_lag, url, done)
            try:
                rate, *cpu = timed_ingest(postgres, server, fleet, options.fleet_seconds)
            finally:
                done.set()
        copies += [peers.raw_copy(url, load.BATCH) for _ in range(2)]
    name = "1,000 streams, ten such scores at a time"
    yield compared(f"{name} / raw COPY", [rate] * len(copies), copies, "scores/s", at_least=0.3)
    yield alone(f"{name}: longest recalibration lag", lag.result(), "s", at_most=60)
    yield from cpu_rows(name, *cpu)
