"""Printing a benchmark's results, and failing if a target is missed."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

Rows = Iterator[tuple[bool, list[object]]]
"""Whether each row meets its target, if it has one, and its cells."""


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
    exit_if_any(missed)


def exit_if_any(missed: Sequence[str]) -> None:
    if missed:
        sys.exit(f"Missed: {'; '.join(missed)}")
