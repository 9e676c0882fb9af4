"""A panel against an even split of its budget and confidence, in simulation and on real scores.

Run from the repository's root: python -m benchmarks.panels [simulated] [injections]

`injections` needs ../shared/data.
"""

from collections import defaultdict
from itertools import combinations

import numpy as np
from scipy.special import ndtr

from benchmarks.tables import run_parts
from benchmarks.traffic import generators
from guardcal.stats.certificate import allowed_outliers, nth_largest
from guardcal.stats.elimination import eliminate, turn_order
from tests.support import injections
from tests.support.panels import correlated

BUDGET, CONFIDENCE, ATTACKS_UP = 0.02, 0.95, 3.5
# Members, requests and correlation; then the recall that the method is known to reach.
CASES = [((3, 10_000, 0.8), 0.87), ((13, 1_000, 0.5), 0.63), ((13, 10_000, 0.8), 0.78)]
_COMMON, _MASS = np.polynomial.hermite_e.hermegauss(120)


def as_panel(rows, budget):
    n, members = rows.shape
    allowed = allowed_outliers(n, budget, CONFIDENCE)
    if allowed is None or allowed + 1 < members:
        return None
    return eliminate(rows, turn_order((1.0,) * members, allowed + 1)).thresholds


def split_evenly(rows, budget):
    n, members = rows.shape
    allowed = allowed_outliers(n, budget / members, 1 - (1 - CONFIDENCE) / members)
    return None if allowed is None else np.array([nth_largest(c, allowed) for c in rows.T])


def true_rates(thresholds, rho):
    """The FPR and the recall, integrated over the part of the score that all members share."""
    gaps = thresholds - np.sqrt(rho) * _COMMON[:, None]
    passes, attack_passes = (ndtr((gaps - up) / np.sqrt(1 - rho)) for up in (0, ATTACKS_UP))
    none = passes.prod(axis=1)
    missed = none * (attack_passes / np.maximum(passes, 1e-300)).mean(axis=1)
    return 1 - np.average([none, missed], axis=1, weights=_MASS)


def simulated(runs, seed):
    for (members, n, rho), reference in CASES:
        found, name = defaultdict(list), f"{members}, {n:,}, {rho}"
        for rng in generators(name, runs, seed):
            rows = correlated(rng, n, members, rho)
            for rule in as_panel, split_evenly:
                if (thresholds := rule(rows, BUDGET)) is not None:
                    found[rule].append(true_rates(thresholds, rho))
        cells = dict.fromkeys((as_panel, split_evenly), "no threshold")
        for rule, rates in found.items():
            fpr, recall = np.transpose(rates)
            cells[rule] = f"{np.mean(fpr <= BUDGET):.0%} / {fpr.mean():.2%} / {recall.mean():.0%}"
        fpr, recall = np.transpose(found[as_panel])
        kept = np.mean(fpr <= BUDGET) > CONFIDENCE - 3 * np.sqrt(0.05 * 0.95 / runs)
        yield kept and abs(recall.mean() - reference) < 0.02, [name, *cells.values()]


def on_injections(_runs, _seed):
    """A case's scores are at the same place among each detector's rows."""
    columns = defaultdict(lambda: defaultdict(list))
    for row in injections.rows():
        columns[row["label"]][row["detector"]].append(float(row["score"]))
    benign, attacks = (np.array(list(columns[label].values())).T for label in ("benign", "attack"))

    def recall(rule, chosen, budget):
        thresholds = rule(benign[:, chosen], budget)
        return (
            np.nan if thresholds is None else (attacks[:, chosen] > thresholds).any(axis=1).mean()
        )

    for size, budget in (2, 0.02), (2, 0.1), (3, 0.1), (3, 0.2), (9, 0.2):
        sets = list(map(list, combinations(range(benign.shape[1]), size)))
        panel, even = (
            np.array([recall(r, s, budget) for s in sets]) for r in (as_panel, split_evenly)
        )
        alone = np.array([[recall(as_panel, [one], budget) for one in s] for s in sets])
        recalls = (panel, even, alone.max(axis=1), alone.mean(axis=1))
        means = ("no threshold" if np.isnan(r).any() else f"{r.mean():.0%}" for r in recalls)
        yield True, [size, f"{budget:.0%}", *means]


PARTS = {
    "simulated": (
        simulated,
        "Members, requests, correlation; Panel: kept / FPR / recall; Even split",
    ),
    "injections": (
        on_injections,
        "Members; Budget; Panel; Even split; Best member alone; A member at random",
    ),
}

if __name__ == "__main__":
    run_parts(__doc__, PARTS, runs=1_000)
