"""The CPU time and peak memory of `guardcal backtest`, as a log grows to a million scores.

Usage: python benchmarks/backtest.py [SCORES ...]
"""

import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

GUARDCAL = Path(sys.executable).with_name("guardcal")
DAYS, USERS, ATTACK_SHARE = 30, 5_000, 0.002


def write_log(path: Path, count: int, *, detailed: bool) -> None:
    """A month with a daily rhythm of half a logit each way, and some attacks."""
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.uniform(0, DAYS * 86_400, count))
    attack = rng.random(count) < ATTACK_SHARE
    logits = rng.normal(-6, 1.2, count) + 0.5 * np.sin(2 * np.pi * seconds / 86_400) + 6 * attack
    times = np.datetime64("2025-03-01", "ms") + (seconds * 1000).astype("m8[ms]")
    columns = (times, 1 / (1 + np.exp(-logits)), attack, rng.integers(USERS, size=count))
    with path.open("w") as file:
        file.write("time,score,label,group,id\n" if detailed else "time,score,label\n")
        for row, (time, score, bad, user) in enumerate(zip(*columns, strict=True)):
            details = f",u{user},r{row}" if detailed else ""
            file.write(f"{time}Z,{score:.8g},{'attack' if bad else 'benign'}{details}\n")


def main() -> None:
    print("scores | groups and ids | file, MB | CPU, s | per score, against the first | peak, MB")
    first = None
    counts = map(int, sys.argv[1:] or (100_000, 1_000_000))
    for count, detailed in product(counts, (False, True)):
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "log.csv")
            write_log(log, count, detailed=detailed)
            command = [GUARDCAL, "backtest", log, "--cutoff", "0.5", "--html", f"{log}.html"]
            process = subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"This failed: {command}")
            cpu, size = usage.ru_utime + usage.ru_stime, log.stat().st_size / 1e6
        first = first or cpu / count
        ratio, peak = cpu / count / first, usage.ru_maxrss / 1024
        print(
            f"{count:,} | {detailed} | {size:.0f} | {cpu:.1f} | {ratio:.2f} | {peak:.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
