"""What setting groups aside costs an honest window, and what it saves an abused one.

    python -m benchmarks.groups [--runs 400] [--seed 0] [--chat FILE]

Each window is certified at the default policy, with `set_aside_groups` off and on. Recall is on
attacks three standard deviations above the honest scores. The exit status is 1 if a target is
missed.
"""

import argparse
import csv
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit, ndtr

from benchmarks.tables import Rows, exit_if_any, print_table
from benchmarks.traffic import MEAN, SD, clustered, generators, true_fpr
from guardcal.domain.calibration.choosing.certification import basis_of, certify
from guardcal.domain.policy import Policy
from guardcal.domain.scores import Window

OFF, ON = Policy(set_aside_groups=False), Policy()
ATTACK, BLATANT, BOT = 3.0, 10.0, -2.5
"""In standard deviations from the honest scores."""
CHANCE = 2
"""A target is missed if the figure is short of it by this many standard errors."""

Sample = tuple[np.ndarray, np.ndarray]
"""Scores and their groups."""


def around(rng: Generator, shift: float, n: int) -> np.ndarray:
    return expit(MEAN + SD * rng.normal(shift, 1, n))


def abused(
    rng: Generator, n: int, abusers: int, each: int, shift: float = BLATANT, cover: int = 0
) -> Sample:
    """n honest scores, and some groups' others. `cover` harmless ones come from the first too."""
    single = n < 1_000
    scores, groups = (around(rng, 0, n), np.arange(1, n + 1)) if single else clustered(rng, n, 0.3)
    theirs = np.append(-np.arange(1, abusers + 1).repeat(each), np.full(cover, -1))
    extra = (around(rng, shift, abusers * each), around(rng, 0, cover))
    return np.concatenate((scores, *extra)), np.append(groups, theirs)


def certified(sample: Sample, policy: Policy) -> tuple[float | None, bool]:
    """The threshold, and whether any group was set aside."""
    scores, groups = sample
    seq = np.arange(len(scores))
    basis = basis_of(Window(seq=seq, risk=scores, time=seq, group=groups), policy)
    return certify(basis, policy.budget, policy.confidence).risk, bool(basis.groups_aside)


@dataclass(frozen=True)
class Outcome:
    """For each run. A window with no certificate has no `kept`, and a recall of 0."""

    kept: list[bool]
    recall: list[float]
    used: list[bool]


def outcome(make: Callable[[Generator], Sample], policy: Policy, runs: int, seed: int) -> Outcome:
    found = [certified(make(rng), policy) for rng in generators("groups", runs, seed)]
    return Outcome(
        [true_fpr(cut) <= policy.budget for cut, _ in found if cut is not None],
        [
            0.0 if cut is None else float(ndtr(ATTACK - (logit(cut) - MEAN) / SD))
            for cut, _ in found
        ],
        [used for _, used in found],
    )


def reaches(values: list[bool] | list[float], target: float) -> bool:
    """Targets are whole percentages, so half of one is allowed for rounding."""
    error = np.std(values) / math.sqrt(len(values))
    return bool(np.mean(values) + CHANCE * error >= target - 0.005)


HONEST = [
    # Scores, rho, the least share that keeps the budget, the most that set a group aside
    (10_000, 0.3, 0.95, 0.0),
    (10_000, 0.7, 0.95, 0.0),
    (1_000, 0.3, 0.97, 0.03),
    (1_000, 0.7, 0.93, 0.09),
]
ABUSED: dict[str, tuple[Callable[[Generator], Sample], float | None]] = {
    "900 single users": (partial(abused, n=900, abusers=0, each=0), 0.77),
    # Setting the abuser aside can at best give back the window above.
    "The same, and 1 x 10 attacks": (partial(abused, n=900, abusers=1, each=10), 0.77),
    "The same, and 1 x 6": (partial(abused, n=900, abusers=1, each=6), 0.41),
    **{
        f"10,000, and {abusers} x {each}": (
            partial(abused, n=10_000, abusers=abusers, each=each),
            recall,
        )
        for abusers, each, recall in [
            *[(1, 100, 0.8), (10, 15, 0.8), (15, 300, 0.8), (1, 300, 0.81), (5, 300, 0.81)],
            (30, 100, 0.0),
        ]
    },
    "10,000, and 1 x 100 among 2,000 harmless": (
        partial(abused, n=10_000, abusers=1, each=100, cover=2_000),
        0.8,
    ),
    "10,000, and a bot with 30%": (
        partial(abused, n=10_000, abusers=1, each=4_286, shift=BOT),
        0.81,
    ),
    "10,000, and a bot with 80%": (
        partial(abused, n=10_000, abusers=1, each=40_000, shift=BOT),
        0.81,
    ),
    "2,000, and a bot with 80%": (partial(abused, n=2_000, abusers=1, each=8_000, shift=BOT), None),
    "900, and 1 x 10 mild": (partial(abused, n=900, abusers=1, each=10, shift=ATTACK), None),
    "10,000, and 10 x 15 mild": (
        partial(abused, n=10_000, abusers=10, each=15, shift=ATTACK),
        None,
    ),
}
"""Each with the least mean recall, if it has a target."""


def honest_rows(runs: int, seed: int) -> Rows:
    for n, rho, kept, used in HONEST:
        make, count = partial(clustered, n=n, rho=rho), runs if n > 1_000 else 5 * runs
        off, on = (outcome(make, policy, count, seed) for policy in (OFF, ON))
        met = reaches(on.kept, kept) and reaches([not each for each in on.used], 1 - used)
        shares = (f"{np.mean(each):.1%}" for each in (off.kept, on.kept, on.used))
        yield met, [f"{n:,}", rho, count, f"{kept:.0%}; {used:.0%}", *shares]


def abused_rows(runs: int, seed: int) -> Rows:
    for name, (make, target) in ABUSED.items():
        off, on = (outcome(make, policy, runs, seed) for policy in (OFF, ON))
        recalls = (f"{np.mean(o.recall):.1%}" if o.kept else "no certificate" for o in (off, on))
        kept = f"{np.mean(on.kept):.1%}" if on.kept else ""
        met = target is None or reaches(on.recall, target)
        yield met, [name, "" if target is None else f"{target:.0%}", *recalls, kept]


def chat_rows(path: Path) -> Rows:
    """Each 500 real scores are held against the threshold of the window before them."""
    with path.open() as file:
        rows = list(csv.DictReader(file))
    scores = np.array([float(row["score"]) for row in rows])
    groups = np.unique([row["group"] for row in rows], return_inverse=True)[1] + 1
    for policy in (OFF, ON):
        flags: list[bool] = []
        for end in range(500, len(scores), 500):
            window = slice(max(end - policy.window_size, 0), end)
            if (cut := certified((scores[window], groups[window]), policy)[0]) is not None:
                flags.extend(scores[end : end + 500] > cut)
        fpr = float(np.mean(flags))
        yield fpr <= policy.budget, [policy.set_aside_groups, f"{len(flags):,}", f"{fpr:.2%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--chat", type=Path, help="a CSV file of real `score` and `group`, in order"
    )
    options = parser.parse_args()
    size = (options.runs, options.seed)
    tables = {
        "Window; rho; Runs; Target; Kept, off; Kept, on; Set aside": honest_rows(*size),
        "Window; Target; Recall, off; Recall, on; Kept, on": abused_rows(*size),
    }
    if options.chat:
        tables["`set_aside_groups`; Scores; Realised FPR"] = chat_rows(options.chat)
    missed = []
    for header, table in tables.items():
        rows = list(table)
        print_table(header.split("; "), (cells for _, cells in rows))
        missed += [str(cells) for met, cells in rows if not met]
    exit_if_any(missed)


if __name__ == "__main__":
    main()
