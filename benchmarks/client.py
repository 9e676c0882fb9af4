"""What `guard.check` costs a request, with the service up and with it down.

    python benchmarks/client.py

Starts a service of its own on loopback. Times are the calling thread's, on the wall clock, so they
include waiting for the client's background thread.
"""

import logging
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from guardcal.client import Client

CALLS = 50_000
SCORES = np.random.default_rng(0).random(CALLS)


def time_calls(call: Callable[[float], object], scores: list[float]) -> np.ndarray:
    """Microseconds for each call, reading the clock included."""
    times = []
    for score in scores:
        start = time.perf_counter_ns()
        call(score)
        times.append(time.perf_counter_ns() - start)
    return np.array(times) / 1000


def main() -> None:
    logging.getLogger("guardcal.client").setLevel(logging.ERROR)
    floats = SCORES.tolist()
    with open(os.devnull, "w") as sink:  # noqa: PTH123
        yardstick = logging.Logger("yardstick")
        yardstick.addHandler(logging.StreamHandler(sink))
        rows = {"one log line, to the null device": time_calls(yardstick.warning, floats)}

    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [Path(sys.executable).with_name("guardcal"), "serve", "--port", str(port)]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GUARDCAL_")}
    with (
        tempfile.TemporaryDirectory() as directory,
        subprocess.Popen(
            command, cwd=directory, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as service,
    ):
        client = Client(f"http://127.0.0.1:{port}", api_key="")
        guard = client.guard("benchmark", fallback=0.5)

        def labelled(score: float) -> object:
            return guard.check(score, id=score, group="user-7", tags={"language": "de"})

        try:
            time_calls(guard.check, floats[:1000])
            if not client.flush(60):
                sys.exit("The service did not start.")
            for name, call, scores in [
                ("float", guard.check, floats),
                ("NumPy float32", guard.check, list(SCORES.astype(np.float32))),
                ("with a group", lambda score: guard.check(score, group="user-7"), floats),
                ("with an id, a group and a tag", labelled, floats),
            ]:
                rows[name] = time_calls(call, scores)
                client.flush(60)
            print(f"While the service was up: {client.stats()}")
        finally:
            service.kill()
    time_calls(guard.check, floats * 2)
    rows["service down, queue full"] = time_calls(guard.check, floats)
    client.close(0)

    unit = np.median(next(iter(rows.values())))
    print(f"{'microseconds':34}{'median':>8}{'p99':>8}{'mean':>8}{'max':>8}{'log lines':>11}")
    for name, times in rows.items():
        median, p99 = np.percentile(times, [50, 99])
        print(
            f"{name:34}{median:8.1f}{p99:8.1f}{times.mean():8.1f}{times.max():8.0f}"
            f"{median / unit:11.2f}"
        )


if __name__ == "__main__":
    main()
