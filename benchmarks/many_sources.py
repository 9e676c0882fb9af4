"""Whether a client with 1,000 sources gets two scores for each stored before `close()` returns.

Run from the repository's root: python -m benchmarks.many_sources [--against CHECKOUT]

Each client has its default settings, and meets a mock that answers in 20 ms, then a service on
Postgres behind a proxy that adds 20 ms: once with new streams, and once more with the same ones.
All are on loopback. `--against` adds another checkout's Python client.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.client.scenarios.guardrail import (
    PYTHON_DRIVER,
    Guardrail,
    forward,
    install_packed_client,
    node_driver,
)
from tests.client.stand_in import Handler, StandIn
from tests.support.postgres import Postgres
from tests.support.server import Server, eventually

SOURCES, DELAY_SECONDS, DEFAULT_TIMEOUT = 1000, 0.02, 5


def measure(label, answer, command, variables):
    with StandIn() as proxy:
        proxy.fault = lambda handler: time.sleep(DELAY_SECONDS) or answer(handler)
        with Guardrail(command, {"url": proxy.start().url}, **variables) as client:
            client.spread([f"tenant-{i}" for i in range(SOURCES)], [0.1, 0.2])
            start = time.monotonic()
            client.close(DEFAULT_TIMEOUT)
            seconds, stats = time.monotonic() - start, client.stats()
    counts = len(proxy.seen("POST")), len(proxy.seen("GET")), stats["queued"]
    print(f"{label:28}{''.join(f'{count:8}' for count in counts)}{seconds:10.1f}", flush=True)
    return stats["sent"]


def measure_on_a_service(name, client, database_url):
    def stored():
        records = server.call("GET", "/v1/thresholds", limit=SOURCES)["thresholds"]
        return sum(record["n"] for record in records)

    with Server(database_url) as server:
        confirmed = 0
        for streams in ("new streams", "known streams"):
            confirmed += measure(f"{name}, {streams}", partial(forward, server), *client)
            eventually(lambda least=confirmed: stored() >= least, 300)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    against = parser.parse_args().against
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres())
        project = install_packed_client(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        clients = {"Python": (PYTHON_DRIVER, {}), "TypeScript": (node_driver(project), {})}
        if against:
            clients["other"] = PYTHON_DRIVER, {"PYTHONPATH": str(against.resolve() / "app")}
        print(f"{'':28}{'posts':>8}{'reads':>8}{'unsent':>8}{'close, s':>10}")
        for name, client in clients.items():
            measure(f"{name}, mock", Handler.behave, *client)
            measure_on_a_service(name, client, postgres.new_database())


if __name__ == "__main__":
    main()
