"""Reads and ingest. Each round measures guardcal and every peer in turn."""

import json
import shutil
import time
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median

import httpx

from benchmarks.speed import load, peers
from benchmarks.speed.report import alone, compared
from guardcal.web.loop_shares import COMPANY_SECONDS
from tests.support.server import Server

READ = "/v1/sources/s0/threshold"


def plain(number):
    return f"/v1/sources/s{number % load.SOURCES}/scores", load.plain_body(number % load.BODIES)


def mlflow_batches(url):
    """A run for each source, and a metric's step for each score."""
    create = f"{url}/api/2.0/mlflow/runs/create"
    replies = [httpx.post(create, json={"experiment_id": "0"}) for _ in range(load.SOURCES)]
    runs = [reply.raise_for_status().json()["run"]["info"]["run_id"] for reply in replies]

    def request(number):
        scores = enumerate(load.batch_of_scores(number % load.BODIES), number * load.BATCH)
        metrics = [{"key": "score", "value": s, "timestamp": i, "step": i} for i, s in scores]
        body = {"run_id": runs[number % len(runs)], "metrics": metrics}
        return "/api/2.0/mlflow/runs/log-batch", json.dumps(body).encode()

    return request


class Bench:
    def __init__(self, stack, postgres, seconds):
        self.seconds = seconds
        self.plain = stack.enter_context(
            Server(postgres.new_database(), admin_key=uuid.uuid4().hex)
        )
        self.keys = {self.plain.url: self.plain.new_key()["key"]}
        # Until the admin key has been away for a while, the new one gets only a share of the loop.
        with self.plain.client(self.keys[self.plain.url]) as client:
            client.get("/v1/thresholds").raise_for_status()
        time.sleep(COMPANY_SECONDS)
        self.bare = stack.enter_context(peers.uvicorn("bare"))
        self.usual = stack.enter_context(peers.uvicorn("usual", postgres.new_database()))
        self.mlflow = shutil.which("mlflow") and stack.enter_context(
            peers.mlflow(postgres.new_database())
        )

    def round(self):
        ours, usual, database = self.plain.url, self.usual, self.plain.database_url
        yield "batches", self.ingest(ours, plain, database)
        yield "copy", peers.raw_copy(database, load.BATCH)
        yield "usual batches", self.ingest(usual, plain)
        if self.mlflow:
            yield "mlflow", self.ingest(self.mlflow, mlflow_batches(self.mlflow))
        yield "reads", self.wrk(ours, READ)[0]
        yield "bare reads", self.wrk(self.bare, READ)[0]
        yield "singles", self.wrk(ours, "/", load.SINGLE_SCORES)[0]
        yield "usual singles", self.wrk(usual, "/", load.SINGLE_SCORES)[0]
        yield "p99", self.read_p99(ours)
        yield "usual p99", self.read_p99(usual)

    def wrk(self, url, path, *arguments):
        return load.wrk(url + path, self.keys.get(url), self.seconds, *arguments)

    def ingest(self, url, request, database_url=None):
        """Scores a second. guardcal's clock runs on until its monitors have caught up."""
        started = time.perf_counter()
        sent = load.post_all(url, self.keys.get(url), load.during(self.seconds, request))
        if database_url:
            load.calibrated(database_url)
        return sent * load.BATCH / (time.perf_counter() - started)

    def read_p99(self, url):
        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(self.ingest, url, plain)
            p99 = self.wrk(url, READ, load.PAUSING, 4)[1]
            writing.result()
        return p99


def measure(postgres, options):
    for number in range(load.BODIES):
        plain(number)
    found = defaultdict(list)
    with ExitStack() as stack:
        bench = Bench(stack, postgres, options.seconds)
        for _ in range(options.rounds):
            for name, value in bench.round():
                found[name].append(value)
        on_disk = peers.bytes_per_score(bench.plain.database_url)

    def row(name, ours, theirs, unit, **target):
        if not found[theirs]:
            return [name, f"{median(found[ours]):,.0f} {unit}", "not installed", "", "NOT RUN"]
        return compared(name, found[ours], found[theirs], unit, **target)

    yield row("Threshold reads / bare FastAPI", "reads", "bare reads", "a second", at_least=0.8)
    yield row("Ingest in 1,000s / raw COPY", "batches", "copy", "scores/s", at_least=0.5)
    yield row("Ingest / usual design", "batches", "usual batches", "scores/s", at_least=10)
    yield row("Single scores / usual design", "singles", "usual singles", "a second", at_least=2)
    yield row("Ingest / MLflow log-batch", "batches", "mlflow", "scores/s", at_least=20)
    yield row("Read p99 during ingest / usual design", "p99", "usual p99", "ms", at_most=0.1)
    yield alone("On disk, a bare score", on_disk, "bytes")
