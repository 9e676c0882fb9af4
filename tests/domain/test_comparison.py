from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from guardcal.domain.analysis.comparison import compare_rates
from guardcal.domain.analysis.questions import CompareQuestion
from guardcal.domain.errors import InvalidInputError


@cache
def compare(count_a, total_a, count_b, total_b):
    return compare_rates(
        CompareQuestion(count_a=count_a, total_a=total_a, count_b=count_b, total_b=total_b)
    )


def share_decided(p, q, n, m):
    rng = np.random.default_rng(0)
    draws = zip(rng.binomial(n, p, 1500).tolist(), rng.binomial(m, q, 1500).tolist(), strict=True)
    return np.mean([compare(a, n, b, m).verdict != "inconclusive" for a, b in draws])


def test_7_against_11_of_500_is_inconclusive_and_not_called_equal():
    found = compare(7, 500, 11, 500)
    assert found.verdict == "inconclusive"
    assert found.low < found.difference == pytest.approx(-0.008)
    assert found.high > 0
    assert "no difference" not in found.statement


def test_the_interval_joins_the_two_wilson_intervals():
    from scipy.stats import binomtest

    a, b = (binomtest(*counts).proportion_ci(method="wilson") for counts in ((56, 70), (48, 80)))
    found = compare(56, 70, 48, 80)
    assert found.verdict == "higher"
    assert found.low == pytest.approx(0.2 - np.hypot(0.8 - a.low, b.high - 0.6))
    assert found.high == pytest.approx(0.2 + np.hypot(a.high - 0.8, 0.6 - b.low))


@pytest.mark.parametrize(("p", "n", "m"), [(0.02, 500, 500), (0.3, 40, 60)])
def test_equal_rates_are_rarely_told_apart(p, n, m):
    assert share_decided(p, p, n, m) < 0.065


@pytest.mark.parametrize(("count", "n", "m"), [(7, 500, 500), (0, 500, 500), (4, 100, 50)])
def test_the_smallest_resolved_difference_is_detected_about_four_times_in_five(count, n, m):
    resolved = compare(count, n, m // 2, m).smallest_resolved
    assert 0.77 < share_decided(count / n, count / n + resolved, n, m) < 0.97


def test_tiny_samples_resolve_nothing():
    assert compare(0, 1, 1, 1).smallest_resolved is None


def test_a_count_above_its_total_is_refused():
    with pytest.raises(InvalidInputError, match="at most the total"):
        compare(1, 5, 6, 5)


counts = st.lists(st.integers(0, 10**12), min_size=2, max_size=2).map(sorted).filter(any)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(counts, counts)
def test_swapping_the_samples_mirrors_the_answer(a, b):
    one, other = compare(*a, *b), compare(*b, *a)
    assert -1 <= one.low <= one.difference <= one.high <= 1
    assert (one.low, one.smallest_resolved) == (-other.high, other.smallest_resolved)
    assert {one.verdict, other.verdict} in ({"inconclusive"}, {"higher", "lower"})
