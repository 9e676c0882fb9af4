"""How the time and memory of `guardcal import` grow with the file.

Run from the repository's root: python -m benchmarks.importing [--scores 1000000] [--times 10]

Each import gets a throwaway Postgres and a service of its own, on loopback. Needs Linux, and about
5 GB of temporary space.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import numpy as np

from benchmarks.speed.peers import cpu_seconds
from tests.support.postgres import Postgres
from tests.support.server import GUARDCAL, Server, environment

STEP = 100_000
KINDS = {"bare": "bare scores", "ids": "with ids and times"}
FIGURES = (
    "{:.1f} s wall; CPU {:.1f} s command, {:.1f} s service, {:.1f} s Postgres; "
    "peak {:.0f} MB command, {:.0f} MB service"
)


def write_scores(path, count, detailed):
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


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 976.5625


def measure(path, count, settings):
    with Postgres(**settings) as postgres, Server(postgres.new_database()) as server:
        others = (server.process.pid, postgres.pid)
        before, start = np.array([cpu_seconds(pid) for pid in others]), time.perf_counter()
        command = [GUARDCAL, "import", path, "--source", "benchmark"]
        child = subprocess.Popen(command, env=environment(url=server.url), stdout=subprocess.PIPE)
        output, usage = child.stdout.read().decode(), os.wait4(child.pid, 0)[2]
        if f"imported {count:,} benign scores" not in output:
            sys.exit(f"The import failed. {output}")
        return np.array(
            [
                time.perf_counter() - start,
                usage.ru_utime + usage.ru_stime,
                *(np.array([cpu_seconds(pid) for pid in others]) - before),
                usage.ru_maxrss * 1024 / 1e6,
                peak_megabytes(server.process.pid),
            ]
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scores", type=int, default=1_000_000)
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--only", choices=KINDS)
    parser.add_argument("--postgres", nargs="+", default=[], metavar="SETTING=VALUE")
    arguments = parser.parse_args()
    settings = dict(setting.split("=") for setting in arguments.postgres)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "scores.csv")
        for choice in [arguments.only] if arguments.only else KINDS:
            kind, detailed, runs = KINDS[choice], choice == "ids", []
            for count in (arguments.scores, arguments.scores * arguments.times):
                write_scores(path, count, detailed)
                runs.append(measure(path, count, settings))
                print(f"{count:,} {kind}: {FIGURES.format(*runs[-1])}", flush=True)
            wall, cpu = runs[1][0] / runs[0][0], runs[1][1:4].sum() / runs[0][1:4].sum()
            print(f"{kind}, larger to smaller: {wall:.1f} wall, {cpu:.1f} CPU", flush=True)


if __name__ == "__main__":
    main()
