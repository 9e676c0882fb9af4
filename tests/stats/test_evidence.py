import numpy as np
import pytest
from scipy import stats

from guardcal.stats.drift.cusum import BLOCK
from guardcal.stats.drift.evidence import tail_evidence
from guardcal.stats.drift.ranks import CENTRE, fit_ruler

SHAPES = {
    "continuous": lambda rng, n: rng.normal(size=n),
    "rounded": lambda rng, n: rng.normal(size=n).round(),
    "binary": lambda rng, n: (rng.random(n) < 0.02) * 1.0,
    "constant": lambda rng, n: np.zeros(n),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_baseline_measures_as_its_own_ranks_however_it_ties(shape):
    baseline = SHAPES[shape](np.random.default_rng(0), 2_000)
    measured = fit_ruler(baseline).measure(baseline)
    np.testing.assert_allclose(measured.mean(axis=1), [0, 0.03, 0.01, 0.002], atol=5e-4)
    assert measured[CENTRE].var() <= 1


def test_the_tail_nulls_are_the_beta_bounds_of_their_order_statistics():
    ruler = fit_ruler(np.arange(2_000.0))
    no_hits = tail_evidence(np.zeros((4, 1)), ruler, np.array([2_000.0]), np.ones(1))[:, 0]
    nulls = np.expm1(-no_hits / BLOCK) / (np.array([2.0, 2.2, 6.0, 4.5, 0.2]) - 1)
    places = np.array([60, 20, 20, 4, 20])
    expected = stats.beta.ppf([0.99] * 4 + [0.01], places, 2_001 - places)
    np.testing.assert_allclose(nulls, expected, rtol=0.01)
