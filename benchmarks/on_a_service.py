"""What the benchmarks of a running service share."""

import tempfile
import time

import numpy as np

from tests.support.postgres import Postgres
from tests.support.server import Server


def on_each_database(measure):
    """Calls it with the URL of an empty Postgres database, and then with an SQLite one's."""
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        for url in (postgres.new_database(), f"sqlite:///{folder}/guardcal.db"):
            print(url.partition(":")[0])
            measure(url)


def on_each_server(measure):
    """The same, with a service that runs on each."""

    def serve(url):
        with Server(url) as server:
            measure(server)

    on_each_database(serve)


def read_while(server, source, task):
    """The median, p99 and longest threshold read in milliseconds, until the task is done."""
    delays = []
    with server.client() as client:
        while not (delays and task.done()):
            start = time.perf_counter()
            client.get(f"/v1/sources/{source}/threshold").raise_for_status()
            delays.append(1000 * (time.perf_counter() - start))
            time.sleep(0.005)
    task.result()
    return np.percentile(delays, [50, 99, 100])
