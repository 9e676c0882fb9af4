"""How long the largest audits take, and what they do to threshold reads meanwhile.

Run from the repository's root: python -m benchmarks.stored_audits

Starts a service of its own on loopback, first on a throwaway Postgres and then on SQLite.
"""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from benchmarks.on_a_service import on_each_server, read_while
from guardcal.storage.scores.audit_samples import MOST_ATTACKS, MOST_BENIGN

SOURCES = 4
AUDITS = [("transfer", {"budget": 0.02}), ("transfer", {"budget": 0.5}), ("rules", {})]


def measure(server):
    rng = np.random.default_rng(0)
    for number in range(SOURCES):
        stream = server.stream(f"audited-{number}")
        stream.post(rng.normal(size=MOST_BENIGN // SOURCES + 1))
        stream.post(rng.normal(3, size=MOST_ATTACKS // SOURCES + 1), label="attack")
    process = psutil.Process(server.process.pid)
    with ThreadPoolExecutor(1) as pool:
        idle = read_while(server, "audited-0", pool.submit(time.sleep, 3))
        print(f"Idle: reads take {idle[0]:.1f} ms, p99 {idle[1]:.1f} ms, at most {idle[2]:.0f} ms")
        for kind, body in AUDITS:
            start, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
            busy = read_while(
                server, "audited-0", pool.submit(server.call, "POST", f"/v1/audits/{kind}", body)
            )
            print(
                f"{kind} {body}: {time.perf_counter() - start:.1f} s wall, "
                f"{sum(process.cpu_times()[:2]) - cpu:.1f} s CPU; "
                f"reads {busy[0] / idle[0]:.1f}x idle, p99 {busy[1] / idle[1]:.1f}x, "
                f"at most {busy[2]:.0f} ms; {process.memory_info().rss / 1e6:.0f} MB afterwards"
            )


if __name__ == "__main__":
    on_each_server(measure)
