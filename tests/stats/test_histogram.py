import numpy as np
import pytest
from scipy.special import expit

from guardcal.stats.histogram import combined, histogram_of


@pytest.mark.parametrize("p", [0.01, 0.5, 0.99])
@pytest.mark.parametrize("scale", [1e-300, 1, -1, 1e300])
def test_quantiles_of_combined_parts_are_within_the_stated_error_of_numpys(p, scale):
    scores = scale * np.random.default_rng(0).lognormal(0, 3, 5_000)
    whole = combined([histogram_of(part) for part in np.split(scores, 10)])
    exact = np.quantile(scores, p, method="inverted_cdf")
    assert whole.quantile(p) == pytest.approx(exact, rel=0.008, abs=0)


def test_probabilities_near_one_keep_their_distance_from_it():
    scores = expit(np.random.default_rng(1).normal(12, 1, 1_000))
    exact = np.quantile(scores, 0.99, method="inverted_cdf")
    assert 1 - histogram_of(scores).quantile(0.99) == pytest.approx(1 - exact, rel=0.008, abs=0)


def test_zero_one_and_the_largest_float_stay_as_they_are():
    scores = np.array([0, 1, np.finfo(float).max])
    assert histogram_of(scores).values.tolist() == scores.tolist()
