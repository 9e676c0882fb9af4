"""How often a borrowed threshold keeps the budget, against one from the siblings' pooled scores.

Run from the repository's root: python -m benchmarks.borrowing [RUNS]

The rows for real topics need ../shared/data, and are left out without it.
"""

import csv
import sys
from collections import defaultdict

import numpy as np
from scipy.special import ndtr

from benchmarks.tables import print_table
from benchmarks.traffic import generators
from guardcal.stats.borrowing import borrowed_risk, lend, offers_of
from guardcal.stats.certificate import allowed_outliers, nth_largest
from tests.support.needs import ROOT

BUDGET, CONFIDENCE = 0.02, 0.95
ATTACKS_UP = 3.0
DATA = ROOT.parent / "shared" / "data"

# The siblings' number, the least and most scores of each, and the spread of their levels in sd.
FLEETS = [
    (12, 80, 10_000, 0.3),
    (12, 10_000, 10_000, 0.6),
    (30, 80, 10_000, 0.3),
    (30, 500, 10_000, 0.3),
    (100, 10_000, 10_000, 0.6),
]


def offers_from(siblings):
    """Loosest first."""
    offers = (offers_of(scores).at(BUDGET) for scores in siblings)
    return np.sort([each for each in offers if each is not None])[::-1]


def loan_from(siblings):
    return lend(offers_from(siblings))


def pooled(siblings):
    scores = np.concatenate(siblings)
    return nth_largest(scores, allowed_outliers(len(scores), BUDGET, CONFIDENCE))


def simulate(rng, count, least, most, spread):
    """For each way to a threshold, its distance above the borrower's level.

    The hostile sibling is the middle one, with every score infinitely high.
    """
    sizes = np.exp(rng.uniform(np.log(least), np.log(most), count)).round().astype(int)
    siblings = [rng.normal(rng.normal(0, spread), 1, size) for size in sizes]
    offers, level = offers_from(siblings), rng.normal(0, spread)
    loan, hostile = lend(offers), lend(np.r_[np.inf, offers[np.arange(count) != count // 2]])
    tested = borrowed_risk(rng.normal(level, 1, 100), loan, BUDGET)
    return np.array([loan.risk, tested, hostile.risk, pooled(siblings)]) - level


def simulated_rows(runs):
    for fleet in FLEETS:
        count, least, most, spread = fleet
        sizes = f"{least:,}" if least == most else f"{least:,} to {most:,}"
        name = f"{count} of {sizes} scores, spread {spread}"
        gaps = np.array([simulate(rng, *fleet) for rng in generators(name, runs, seed=0)])
        kept, recall = (ndtr(-gaps) <= BUDGET).mean(axis=0), ndtr(ATTACKS_UP - gaps).mean(axis=0)
        yield name, *(f"{k:.1%} / {r:.0%}" for k, r in zip(kept, recall, strict=True))


def topics(language):
    """Those with scores enough to lend."""
    found = defaultdict(list)
    with (DATA / f"profanity-{language}.csv").open() as file:
        for row in csv.DictReader(file):
            found[row["topic"]].append(float(row["score"]))
    return [s for s in map(np.array, found.values()) if offers_of(s).at(BUDGET) is not None]


def each_left_out(sources):
    for position, own in enumerate(sources):
        yield own, sources[:position] + sources[position + 1 :]


def real_row(name, cases):
    """A topic is kept if the threshold flags at most the budget of all its scores."""
    kept = [
        [np.mean(own > threshold) <= BUDGET for threshold in (loan_from(rest).risk, pooled(rest))]
        for own, rest in cases
    ]
    return name, *(f"{count} of {len(kept)}" for count in np.sum(kept, axis=0))


def real_rows():
    english, german = topics("en"), topics("de")
    yield real_row("English, each left out in turn", each_left_out(english))
    yield real_row("German, each left out in turn", each_left_out(german))
    yield real_row("Both together, each left out in turn", each_left_out(english + german))
    yield real_row("English lending to German", ((own, english) for own in german))


if __name__ == "__main__":
    header = (
        "Siblings",
        "Borrowed: kept / recall",
        "After 100 scores of its own",
        "With one hostile",
        "Pooled",
    )
    print_table(header, simulated_rows(int(sys.argv[1]) if sys.argv[1:] else 2_000))
    if DATA.exists():
        print_table(("Real topics", "Borrowed: kept", "Pooled"), real_rows())
