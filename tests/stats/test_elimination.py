"""Successive elimination, against a plain implementation and its law."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.panels import simulated
from guardcal.stats.certificate import allowed_outliers, scores_required
from guardcal.stats.elimination import eliminate, turn_order
from tests.support.panels import correlated, eliminated


@pytest.mark.parametrize("seed", range(20))
def test_it_equals_the_plain_method_with_any_weights_and_ties(seed):
    rng = np.random.default_rng(seed)
    members, n = int(rng.integers(1, 7)), int(rng.integers(300, 900))
    rows = correlated(rng, n, members).round(rng.choice([0, 1, 12]))
    weights = {f"d{place}": float(w) for place, w in enumerate(rng.integers(1, 7, members))}
    expected = eliminated([dict(zip(weights, row, strict=True)) for row in rows], weights, 0.05)
    order = turn_order(tuple(weights.values()), allowed_outliers(n, 0.05, 0.95) + 1)
    assert eliminate(rows, order).thresholds.tolist() == [expected[name] for name in weights]


def test_a_first_threshold_takes_313_requests_for_3_detectors_and_969_for_13():
    assert [scores_required(0.02, 0.95, members - 1) for members in (3, 13)] == [313, 969]


def true_rates(draw, runs=600, n=400, turns=9):
    rng = np.random.default_rng(1)
    population, order = draw(rng, 20_000), turn_order((2.0, 1.0, 1.0), turns)
    windows = (population[rng.integers(len(population), size=n)] for _ in range(runs))
    rates = [(population > eliminate(w, order).thresholds).any(axis=1).mean() for w in windows]
    return np.array(rates), stats.beta(turns, n - turns + 1)


@pytest.mark.parametrize("rho", [0.0, 0.9])
def test_the_true_rate_follows_the_beta_law_however_the_members_depend(rho):
    rates, law = true_rates(lambda rng, n: correlated(rng, n, 3, rho))
    assert stats.kstest(rates, law.cdf).pvalue > 0.01


def test_ties_only_lower_the_rate():
    rates, law = true_rates(lambda rng, n: correlated(rng, n, 3).round(1))
    assert stats.kstest(rates, law.cdf, alternative="less").pvalue > 0.01
    assert law.mean() * 0.7 < rates.mean() < law.mean()


def test_it_keeps_the_budget_and_reaches_the_known_recall():
    rows = list(simulated(runs=100, seed=0))
    assert [cells for met, cells in rows if not met] == []
    assert rows[1][1][-1] == "no threshold"
