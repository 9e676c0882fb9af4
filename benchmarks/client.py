"""What a check costs a request, for a guard and for panels, with the service up and with it down.

Run from the repository's root: python -m benchmarks.client [--against CHECKOUT]

Starts a service of its own on loopback. The calls take turns in short rounds, and each figure is
the median round's CPU time in the calling thread. `--against` adds another checkout's client.
"""

import argparse
import importlib
import logging
import os
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from guardcal.client import Client
from tests.support.server import Server, eventually

ROUNDS, CALLS = 100, 100
PANEL_SIZES = (1, 2, 13, 32)
LEVELS = {f"level-{i}": 0.015 - 0.003 * i for i in range(4)}

rng = np.random.default_rng(0)


def client_class_of(checkout):
    """Import another copy of `guardcal.client`, and put ours back."""
    with patch.dict(sys.modules), patch.object(sys, "path", [str(checkout / "app"), *sys.path]):
        for name in [name for name in sys.modules if name.split(".")[0] == "guardcal"]:
            del sys.modules[name]
        module = importlib.import_module("guardcal.client")
    if not Path(module.__file__).is_relative_to(checkout):
        sys.exit(f"{checkout} has no app/guardcal/client.")
    return module.Client


def floats(count=CALLS):
    return rng.random(count).tolist()


def guard_calls(client):
    """Each row's call, and what makes a round's scores."""
    check = client.guard("benchmark", fallback=0.5).check

    def labelled(score):
        return check(score, id=score, group="user-7", tags={"language": "de"})

    return {
        "float": (check, floats),
        "NumPy float32": (check, lambda: list(rng.random(CALLS, np.float32))),
        "with a group": (partial(check, group="user-7"), floats),
        "with an id, a group and a tag": (labelled, floats),
        "with four levels": (client.guard("levels", fallback=0.5).check, floats),
    }


def panel_call(server, client, size):
    members = [f"category-{i}" for i in range(size)]

    def requests(count=CALLS):
        return [dict(zip(members, floats(size), strict=True)) for _ in range(count)]

    server.call("PUT", f"/v1/panels/of-{size}", {"detectors": dict.fromkeys(members, 1)})
    body = {"requests": [{"scores": scores} for scores in requests(5000)]}
    server.call("POST", f"/v1/sources/benchmark/panels/of-{size}/scores", body, wait=True)
    return client.panel("benchmark", f"of-{size}", fallback=None).check, requests


def race(calls):
    """Microseconds for each call."""
    times = defaultdict(list)
    for _ in range(ROUNDS):
        for name, (call, make_scores) in calls.items():
            scores, start = make_scores(), time.thread_time_ns()
            for score in scores:
                call(score)
            times[name].append((time.thread_time_ns() - start) / CALLS / 1000)
    return {name: np.median(rounds) for name, rounds in times.items()}


def measure(classes):
    with (
        tempfile.TemporaryDirectory() as directory,
        Server(f"sqlite:///{directory}/guardcal.db") as server,
    ):
        server.stream("levels").set_policy(levels=LEVELS)
        for source in ("benchmark", "levels"):
            server.stream(source).post(floats(5000))
        clients = {side: make(server.url, api_key="") for side, make in classes.items()}
        calls = {
            (row, side): call
            for side, client in clients.items()
            for row, call in guard_calls(client).items()
        }
        for size in PANEL_SIZES:
            calls[f"panel of {size}", "this"] = panel_call(server, clients["this"], size)
        for client in clients.values():
            eventually(client.flush, 60)
        for name, (call, make_scores) in calls.items():
            assert call(make_scores()[0]).status == "certified", name
        with Path(os.devnull).open("w") as sink:
            yardstick = logging.Logger("yardstick")
            yardstick.addHandler(logging.StreamHandler(sink))
            times = race(
                calls | {("a log line, to the null device", "this"): (yardstick.warning, floats)}
            )
    down = {("service down, queue full", side): calls["float", side] for side in clients}
    for check, _ in down.values():
        for score in floats(100_000):
            check(score)
    times |= race(down)
    for client in clients.values():
        client.close(0)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    against = parser.parse_args().against
    logging.getLogger("guardcal.client").setLevel(logging.ERROR)
    times = measure(
        {"this": Client} | ({"other": client_class_of(against.resolve())} if against else {})
    )
    sizes = {f"panel of {size}": size for size in PANEL_SIZES}
    for (row, side), time_ in times.items():
        if side != "this":
            continue
        note = ""
        if other := times.get((row, "other")):
            note = f"{time_ / other:.2f} of the other's {other:.2f} µs"
        elif row in sizes:
            note = f"{(time_ - times['float', 'this']) / sizes[row]:.2f} µs more for each member"
        print(f"{row:32}{time_:7.2f} µs   {note}")


if __name__ == "__main__":
    main()
