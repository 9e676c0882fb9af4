import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from guardcal.stats.clusters import effective_size


def normal(n):
    return np.random.default_rng(n).normal(size=n)


@pytest.mark.parametrize("n", [0, 1, 149, 5_000])
def test_scores_that_share_no_group_all_count(n):
    assert effective_size(normal(n), np.zeros(n, np.int64), 0.02) == n
    assert effective_size(normal(n), np.arange(n), 0.02) == n


def test_one_group_is_one_piece_of_evidence():
    assert effective_size(normal(5_000), np.full(5_000, 7), 0.02) == 1


@pytest.mark.parametrize("groups", [20, 200, 2_000])
def test_copies_count_once_less_the_allowance_for_few_groups(groups):
    risk, group = normal(groups).repeat(10), np.arange(1, groups + 1).repeat(10)
    allowance = (stats.norm.ppf(0.95) / stats.t.ppf(0.95, groups - 1)) ** 2
    assert effective_size(risk, group, 0.05) == pytest.approx((groups - 1) * allowance, abs=1)


def test_groups_that_share_nothing_cost_little():
    assert effective_size(normal(10_000), np.arange(10_000) // 8 + 1, 0.02) > 9_000


def test_one_pair_among_singletons_costs_almost_nothing():
    group = np.zeros(1_000, np.int64)
    group[:2] = 1
    assert effective_size(normal(1_000), group, 0.02) >= 990


def test_clustering_only_among_the_top_scores_is_seen():
    risk, group = normal(10_000), np.zeros(10_000, np.int64)
    risk[:200], group[:200] = 100, np.arange(200) // 50 + 1
    assert effective_size(risk, group, 0.02) < 250


def test_tied_scores_are_not_taken_for_clustering():
    assert effective_size(np.zeros(10_000), np.arange(10_000) // 8 + 1, 0.02) > 9_900


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.floats(allow_nan=False, allow_infinity=False), st.integers(0, 5)), min_size=1
    ),
    st.floats(1e-6, 1 - 1e-6),
)
@pytest.mark.filterwarnings("error")
def test_the_size_is_within_n_whatever_the_order_and_the_groups_numbers(rows, budget):
    risk, group = map(np.array, zip(*rows, strict=True))
    size = effective_size(risk, group, budget)
    assert 1 <= size <= len(rows)
    assert effective_size(risk[::-1], group[::-1] * -(2**59), budget) == size
