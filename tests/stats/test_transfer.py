from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from guardcal.stats.transfer import (
    NO_THRESHOLD,
    budget_count,
    chance_of_as_many,
    held_out_thresholds,
    shuffled_false_alarms,
)


def plain_thresholds(benign, allowed):
    others = (np.concatenate(benign[:i] + benign[i + 1 :]) for i in range(len(benign)))
    pairs = zip(others, allowed, strict=True)
    return [None if k == NO_THRESHOLD else np.sort(rest)[-1 - k] for rest, k in pairs]


def plain_false_alarms(scores, sizes, allowed):
    benign = np.split(np.array(scores), np.cumsum(sizes)[:-1])
    pairs = zip(benign, plain_thresholds(benign, allowed), strict=True)
    return [0 if cut is None else np.sum(own > cut) for own, cut in pairs]


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 9), max_size=12), min_size=2, max_size=5))
def test_each_threshold_comes_from_the_other_sources_alone(lists):
    benign = [np.array(scores, float) for scores in lists]
    rest = [sum(map(len, benign)) - len(own) for own in benign]
    allowed = np.array([budget_count(n, 0.3) if n else NO_THRESHOLD for n in rest])
    assert held_out_thresholds(benign, allowed) == plain_thresholds(benign, allowed)


def test_shuffles_agree_with_every_possible_deal_of_tied_scores():
    scores, sizes, allowed = [1.0, 2, 2, 3, 3, 4], [3, 2, 1], np.array([1, 0, NO_THRESHOLD])
    exact = np.array([plain_false_alarms(deal, sizes, allowed) for deal in permutations(scores)])
    benign = np.split(np.array(scores), [3, 5])
    shuffled = shuffled_false_alarms(benign, allowed, np.random.default_rng(0))
    assert set(map(tuple, shuffled)) == set(map(tuple, exact))
    assert shuffled.mean(axis=0) == pytest.approx(exact.mean(axis=0), abs=0.06)


@pytest.mark.parametrize("sizes", [[700, 700, 700], [2000, 20, 10]])
def test_dealing_only_the_largest_scores_loses_no_false_alarms(sizes):
    rng = np.random.default_rng(0)
    others = sum(sizes) - np.array(sizes)
    allowed = np.array([budget_count(int(n), 0.02) for n in others])
    shuffled = shuffled_false_alarms([rng.random(n) for n in sizes], allowed, rng)
    expected = np.array(sizes) * (allowed + 1) / (others + 1)
    assert shuffled.mean(axis=0) == pytest.approx(expected, rel=0.06, abs=0.04)


@pytest.mark.parametrize(
    ("alarms", "own", "others", "allowed"),
    [(0, 5, 9, 0), (3, 20, 77, 1), (34, 36, 18_725, 374), (2_100, 100_000, 100_000, 2_000)],
)
def test_one_sources_chance_is_that_of_holding_so_many_top_places(alarms, own, others, allowed):
    expected = stats.hypergeom.sf(alarms - 1, own + others, own, alarms + allowed)
    assert chance_of_as_many(alarms, own, others, allowed) == pytest.approx(expected, 1e-6, abs=0)


@pytest.mark.parametrize(("digits", "least"), [(12, 0.02), (2, 0.005)], ids=["distinct", "tied"])
def test_like_sources_stand_out_no_more_often_than_the_level(digits, least):
    rng, sizes = np.random.default_rng(0), [30, 200, 400, 1000]
    allowed = [budget_count(sum(sizes) - n, 0.05) for n in sizes]
    found = []
    for _ in range(1500):
        alarms = plain_false_alarms(rng.random(sum(sizes)).round(digits), sizes, allowed)
        folds = zip(alarms, sizes, allowed, strict=True)
        found.append(4 * min(chance_of_as_many(x, n, sum(sizes) - n, k) for x, n, k in folds))
    assert least < np.mean(np.array(found) <= 0.05) <= 0.05
