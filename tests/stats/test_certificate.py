import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from guardcal.stats.certificate import (
    allowed_outliers,
    fpr_distribution,
    keep_probability,
    nth_largest,
    scores_required,
)
from tests.support.oracle import oracle_threshold


def threshold(scores, budget=0.02, confidence=0.95):
    k = allowed_outliers(len(scores), budget, confidence)
    return None if k is None else nth_largest(np.asarray(scores, float), k)


def test_the_threshold_is_scipys_bound_for_every_n_from_149_to_3000():
    scores = np.random.default_rng(1).normal(size=3000)
    sizes = range(149, 3001)
    assert [n for n in sizes if threshold(scores[:n]) != oracle_threshold(scores[:n])] == []


@settings(derandomize=True, deadline=None)
@given(
    scores=st.lists(st.floats(-1e300, 1e300) | st.sampled_from([0.0, 1.0]), min_size=1),
    budget=st.sampled_from([0.013, 0.07, 0.21, 0.43, 0.77]),
    confidence=st.sampled_from([0.55, 0.81, 0.95, 0.999]),
)
def test_any_scores_budget_and_confidence_agree_with_scipy(scores, budget, confidence):
    expected = oracle_threshold(scores, budget, confidence)
    assert threshold(scores, budget, confidence) == (None if math.isnan(expected) else expected)


def test_the_smallest_n_for_each_number_of_outliers():
    sizes = [scores_required(0.02, 0.95, k) for k in range(8)]
    assert sizes == [149, 236, 313, 386, 456, 523, 590, 655]


@pytest.mark.parametrize(
    ("n", "k"),
    [(0, None), (148, None), (500, 4), (1000, 12), (2000, 29), (10_000, 176), (100_000, 1926)],
)
def test_outliers_allowed(n, k):
    assert allowed_outliers(n, 0.02, 0.95) == k


def test_the_true_fpr_of_the_largest_of_149():
    fpr = fpr_distribution(149, 0, 0.95)
    assert (round(fpr.median, 5), round(fpr.p05, 5), round(fpr.p95, 4)) == (
        0.00464,
        0.00034,
        0.0199,
    )


def test_the_true_fpr_with_four_outliers_of_456():
    fpr = fpr_distribution(456, 4, 0.95)
    assert (round(fpr.median, 5), round(fpr.p05, 4), round(fpr.p95, 4)) == (0.01024, 0.0043, 0.02)


def test_what_the_largest_of_97_earns():
    assert round(keep_probability(97, 0, 0.02), 2) == 0.86
    assert round(fpr_distribution(97, 0, 0.95).upper_bound, 4) == 0.0304


def test_the_percentile_rule_keeps_its_budget_about_half_the_time():
    kept = {n: keep_probability(n, n * 2 // 100, 0.02) for n in range(1, 3001)}
    assert max(kept, key=kept.get) == 49
    assert (round(kept[49], 2), round(kept[2000], 2)) == (0.63, 0.46)


@pytest.mark.parametrize("n", [149, 456, 2000])
@pytest.mark.parametrize("law", [stats.norm(-6, 1.2), stats.cauchy()], ids=["normal", "cauchy"])
def test_simulated_thresholds_keep_the_budget_as_often_as_promised(n, law):
    runs, k = 3000, allowed_outliers(n, 0.02, 0.95)
    windows = law.rvs((runs, n), random_state=n)
    true_fpr = law.sf([threshold(window) for window in windows])
    promised = keep_probability(n, k, 0.02)
    assert promised >= 0.95 > keep_probability(n, k + 1, 0.02)
    assert stats.binomtest(int((true_fpr <= 0.02).sum()), runs, promised).pvalue > 0.001
    assert stats.kstest(true_fpr, stats.beta(k + 1, n - k).cdf).pvalue > 0.001


def test_ties_only_lower_the_fpr():
    law = stats.poisson(30)
    windows = law.rvs((2000, 500), random_state=2)
    assert (law.sf([threshold(window) for window in windows]) <= 0.02).mean() > 0.97
