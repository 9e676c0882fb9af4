"""How the time and memory of `guardcal import` grow with the file.

    python benchmarks/importing.py [--scores 1000000] [--times 10]

Starts a service of its own on loopback: on GUARDCAL_DATABASE_URL, which should be a scratch
database, or else on a temporary SQLite file. CPU time and memory are the command's own. Wall time
includes waiting for the service. Needs Linux, and about 3 GB of temporary space.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np

GUARDCAL = Path(sys.executable).with_name("guardcal")
STEP = 100_000


def write_scores(path: Path, count: int, detailed: bool) -> None:
    """Detailed rows have a UUID and a time in the past week, in no order."""
    rng = np.random.default_rng(count)
    with path.open("w") as file:
        file.write("score,id,time\n" if detailed else "score\n")
        for start in range(0, count, STEP):
            size = min(STEP, count - start)
            rows = list(map(repr, (1 / (1 + np.exp(-rng.normal(-6, 1.2, size)))).tolist()))
            if detailed:
                ages = rng.integers(0, 7 * 86_400_000, size).astype("m8[ms]")
                times = np.datetime_as_string(np.datetime64("now") - ages, timezone="UTC").tolist()
                rows = [f"{row},{uuid.uuid4()},{at}" for row, at in zip(rows, times, strict=True)]
            file.write("\n".join(rows) + "\n")


@contextmanager
def service(directory: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [GUARDCAL, "serve", "--port", str(port)]
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(300):
                with suppress(httpx.TransportError):
                    if httpx.get(f"{url}/readyz").is_success:
                        break
                time.sleep(0.2)
            yield url
        finally:
            server.terminate()


def measure(path: Path, url: str) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes."""
    command = [GUARDCAL, "import", path, "--source", f"benchmark-{uuid.uuid4().hex}"]
    start = time.perf_counter()
    env = os.environ | {"GUARDCAL_URL": url}
    child = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"The import failed with status {child.returncode}.")
    cpu = usage.ru_utime + usage.ru_stime
    return time.perf_counter() - start, cpu, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scores", type=int, default=1_000_000)
    parser.add_argument("--times", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, service(directory) as url:
        path = Path(directory, "scores.csv")
        for kind, detailed in (("bare scores", False), ("with ids and times", True)):
            runs = []
            for count in (arguments.scores, arguments.scores * arguments.times):
                write_scores(path, count, detailed)
                runs.append(measure(path, url))
                figures = "{:.1f} s wall, {:.1f} s CPU, {:.0f} MB".format(*runs[-1])
                print(f"{count:,} {kind}: {figures}", flush=True)
            wall, cpu, _ = np.divide(runs[1], runs[0])
            print(f"{kind}, larger to smaller: {wall:.1f} wall, {cpu:.1f} CPU", flush=True)


if __name__ == "__main__":
    main()
