"""Ingest as deployments send it: with ids, groups and tags, to a few streams or to many."""

import json
import threading
import time
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from statistics import median

import numpy as np

from benchmarks.speed import load, peers
from benchmarks.speed.report import alone, compared
from tests.support.server import Server
from tests.support.simulate import benign

STREAMS = 1_000
SCORES_EACH = 10
STREAMS_PER_REQUEST = 100
FLEET_SECONDS = 45
"""Long enough for every stream to be recalibrated under the load, and not only after it."""


def detailed(number):
    body = load.detailed_body(number % load.BODIES).replace(b"@", uuid.uuid4().hex.encode())
    return f"/v1/sources/s{number % load.SOURCES}/scores", body


def cpu_seconds(postgres, server):
    return np.array([peers.cpu_seconds(server.process.pid), peers.cpu_seconds(postgres.pid)])


def timed_ingest(postgres, server, request, seconds):
    """Scores a second, and the CPU that each took. The clock runs until the monitors catch up."""
    key = server.new_key()["key"]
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
    turn, place = divmod(number, STREAMS // STREAMS_PER_REQUEST)
    body = fleet_body(place * STREAMS_PER_REQUEST, turn % load.BODIES)
    unique = uuid.uuid4().hex.encode()
    return "/v1/scores", body.replace(b"@", unique).replace(b"#", unique[:6])


def longest_lag(server, done):
    lags = [0.0]
    while not done.wait(2):
        text = server.http.get("/metrics").text
        lags.append(float(text.split("\nguardcal_recalibration_lag_seconds ")[1].split()[0]))
    return max(lags)


def measure_fleet(postgres, _):
    """One round, on streams that already have a threshold."""
    requests_per_turn = STREAMS // STREAMS_PER_REQUEST
    for number in range(load.BODIES * requests_per_turn):
        fleet(number)
    key, done = uuid.uuid4().hex, threading.Event()
    # Metrics for each stream would make watching the lag a load of its own.
    with Server(postgres.new_database(), admin_key=key, max_metric_streams=1) as server:
        load.post_all(server.url, key, map(fleet, range(20 * requests_per_turn)))
        load.calibrated(server.database_url)
        with ThreadPoolExecutor(1) as pool:
            lag = pool.submit(longest_lag, server, done)
            try:
                rate, *cpu = timed_ingest(postgres, server, fleet, FLEET_SECONDS)
            finally:
                done.set()
        copy = peers.raw_copy(server.database_url, load.BATCH)
    name = "1,000 streams, ten such scores at a time"
    yield compared(f"{name} / raw COPY", [rate], [copy], "scores/s", at_least=0.3)
    yield alone(f"{name}: longest recalibration lag", lag.result(), "s", at_most=60)
    yield from cpu_rows(name, *cpu)
