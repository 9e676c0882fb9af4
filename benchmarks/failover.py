"""How soon replicas agree on a threshold, notice that Postgres has gone, and recover.

    python -m benchmarks.failover [--changes 100]

Starts a Postgres and three replicas of its own on loopback, with four writers posting throughout.
"""

import argparse
import random
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tests.support.load import Writers, replicas, stored
from tests.support.postgres import Postgres
from tests.support.server import Server


def seconds_until(check: Callable[[Server], bool], servers: Sequence[Server]) -> float:
    began = time.monotonic()
    for server in servers:
        while not check(server):
            if time.monotonic() - began > 60:
                raise TimeoutError
            time.sleep(0.01)
    return time.monotonic() - began


def serves(version: int, server: Server) -> bool:
    return bool(server.stream("watched").get()["version"] >= version)


def reports(status: str, server: Server) -> bool:
    return bool(server.call("GET", "/readyz")["status"] == status)


def spread(servers: Sequence[Server], change: int) -> float:
    """From one replica's reply to the last replica serving the same."""
    time.sleep(random.uniform(0, 0.5))
    record = servers[change % 3].stream("watched").call("PUT", "/pin", {"threshold": change})
    return seconds_until(partial(serves, record["version"]), servers)


def outages(postgres: Postgres, servers: Sequence[Server]) -> None:
    until_degraded, until_ok = (
        partial(seconds_until, partial(reports, status), servers) for status in ("degraded", "ok")
    )
    postgres.stop("immediate")
    noticed = until_degraded()
    postgres.start()
    print(f"Stopped: noticed by all in {noticed:.2f} s, recovered in {until_ok():.2f} s")
    with postgres.frozen():
        noticed = until_degraded()
    print(f"Frozen: noticed by all in {noticed:.2f} s, recovered in {until_ok():.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changes", type=int, default=100)
    changes = parser.parse_args().changes
    with Postgres() as postgres, replicas(3, postgres.url()) as servers:
        servers[0].stream("watched").post([0.5])
        with Writers(servers, ["busy"], pause=0.1) as writers:
            delays = [spread(servers, change) for change in range(changes)]
            print(f"Served by all: median {np.median(delays):.2f} s, longest {max(delays):.2f} s")
            outages(postgres, servers)
            writers.wait_for(10)
        sent = writers.acknowledged["busy"]
        assert sorted(stored(postgres.url(), "busy")) == sorted(sent)
        print(f"All {len(sent):,} acknowledged scores are stored once each")


if __name__ == "__main__":
    main()
