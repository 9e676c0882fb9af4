"""How long the dashboard's pages take with many streams, and with the largest window.

Run from the repository's root: python -m benchmarks.dashboard

Starts a service of its own on loopback, first on a throwaway Postgres and then on SQLite.
"""

import time

import numpy as np

from benchmarks.on_a_service import on_each_server

STREAMS = 1_000
REPEATS = 7


def milliseconds(server, path):
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        server.http.get(path).raise_for_status()
        times.append(1000 * (time.perf_counter() - start))
    return float(np.median(times))


def measure(server):
    rng = np.random.default_rng(0)
    for number in range(STREAMS):
        server.stream(f"small-{number}").post(rng.normal(size=150))
    overview, listing = milliseconds(server, "/"), milliseconds(server, "/v1/sources")
    print(f"Overview of {STREAMS:,}: {overview:.0f} ms, {overview / listing:.1f}x /v1/sources")
    pages = {}
    for size in (10_000, 1_000_000):
        stream = server.stream(f"window-{size}")
        stream.set_policy(window_size=size)
        stream.post_in(size // 40, rng.normal(size=size), tags={"language": "en"})
        pages[size] = page = milliseconds(server, f"/streams/{stream.source}")
        print(f"Stream, window of {size:,}: {page:.0f} ms, {page / pages[10_000]:.1f}x the first")


if __name__ == "__main__":
    on_each_server(measure)
