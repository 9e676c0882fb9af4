import math

import numpy as np
import pytest
from scipy import stats

from guardcal.stats.quantiles import Quantile, quantile_interval


@pytest.mark.parametrize("p", [0.5, 0.99])
def test_the_interval_is_scipys_and_null_where_scipy_has_none(p):
    values = np.random.default_rng(3).normal(size=2000)
    for n in [*range(1, 20), *range(360, 375), 1000, 2000]:
        found = quantile_interval(values[:n], p)
        ends = stats.quantile_test(values[:n], p=p).confidence_interval(0.95)
        assert [found.low, found.high] == [None if math.isnan(end) else end for end in ends]
        assert found.value == np.quantile(values[:n], p, method="inverted_cdf")


@pytest.mark.parametrize("p", [0.5, 0.99])
def test_simulated_intervals_cover_the_true_quantile(p):
    samples = np.random.default_rng(4).random((2000, 1000))
    intervals = [quantile_interval(sample, p) for sample in samples]
    assert 0.94 <= np.mean([q.low <= p <= q.high for q in intervals]) <= 0.985


def test_no_scores_give_nothing():
    assert quantile_interval(np.empty(0), 0.5) == Quantile(None, None, None)
