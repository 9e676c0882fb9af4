"""Simulated benign traffic whose true false-positive rate is known, and how to report on it."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from zlib import crc32

import numpy as np
from scipy.special import expit, logit, ndtr

MEAN, SD = -6.0, 1.2
GROUP_SIZE = 8

Rows = Iterator[tuple[bool, list[object]]]
"""Whether each row meets its target, if it has one, and its cells."""


def generators(name: str, runs: int, seed: int) -> Iterator[np.random.Generator]:
    """One for each run, so that a shorter benchmark is the start of a longer one."""
    return (np.random.default_rng([seed, crc32(name.encode()), run]) for run in range(runs))


def true_fpr(threshold: float, shift: float = 0.0) -> float:
    return float(ndtr((MEAN + shift - logit(threshold)) / SD))


def clustered(
    rng: np.random.Generator, n: int, rho: float, at_once: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Scores and their groups. Two logits from one group have correlation `rho`.

    `at_once` conversations take turns, and each ends after GROUP_SIZE scores on average.
    """
    starts = rng.random((n // at_once, at_once)) < 1 / GROUP_SIZE
    groups = (starts.cumsum(axis=0) * at_once + np.arange(at_once)).ravel() + 1
    shared = rng.normal(size=groups.max() + 1)[groups]
    own = rng.normal(size=len(groups))
    return expit(MEAN + SD * (np.sqrt(rho) * shared + np.sqrt(1 - rho) * own)), groups


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, each row as soon as it is ready."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def run_parts(
    doc: str, parts: Mapping[str, tuple[Callable[[int, int], Rows], str]], runs: int
) -> None:
    """A benchmark's command line: a table for each part, and status 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--runs", type=int, default=runs, help="scaled to each part's cost")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    missed = []
    for name in options.parts or parts:
        measure, header = parts[name]
        rows = list(measure(options.runs, options.seed))
        print_table(header.split("; "), (cells for _, cells in rows))
        missed += [f"{name} {cells}" for met, cells in rows if not met]
    if missed:
        sys.exit(f"Missed: {'; '.join(missed)}")
