"""guardcal's speed and growth, as ratios to peers measured in the same run.

Run from the repository's root: python -m benchmarks.speed [PART ...] [--rounds 3] [--seconds 10]

Needs Linux, Postgres and wrk, and `mlflow` with psycopg on PATH for that one row. Everything runs
on loopback against a throwaway Postgres with durable commits, and guardcal has keys on.
"""

import argparse
from itertools import chain

from benchmarks.speed import footprint, growth, panel, shapes, throughput, windows
from benchmarks.tables import print_table
from tests.support.postgres import Postgres

PARTS = {
    "throughput": throughput.measure,
    "detailed": shapes.measure_detailed,
    "fleet": shapes.measure_fleet,
    "panel": panel.measure,
    "wal": footprint.measure_wal,
    "history": footprint.measure_history,
    "windows": windows.measure,
    "growth": growth.measure,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument(
        "--fleet-seconds",
        type=int,
        default=100,
        help="long enough for every stream to be recalibrated under the load, not only after it",
    )
    options = parser.parse_args()
    with Postgres() as postgres:
        rows = chain.from_iterable(PARTS[part](postgres, options) for part in options.parts)
        print_table(["Measure", "Measured", "Against", "Ratio (range)", "Target"], rows)


if __name__ == "__main__":
    main()
