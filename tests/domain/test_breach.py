from itertools import groupby

import numpy as np
import pytest
from pydantic import TypeAdapter

from benchmarks.traffic import clustered
from guardcal.domain.monitors.breach import Breach, watch_flags
from guardcal.domain.scores import UNMEASURED
from tests.support.feeds import chunks, feed

pytestmark = pytest.mark.filterwarnings("error")


def flags(*parts, seed=0):
    """From (count, rate) pairs."""
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.random(count) < rate for count, rate in parts])


def states(flagged, budget=0.02, every=1_000, **options):
    breach, seen = Breach(), []
    for chunk in chunks(feed(np.zeros(len(flagged)), flagged=flagged, **options), every):
        breach = watch_flags(breach, chunk, budget)
        seen.append(breach)
    return seen


def firing(flagged, **options):
    """The alert's successive states."""
    return [state for state, _ in groupby(each.firing for each in states(flagged, **options))]


@pytest.mark.parametrize("budget", [1e-9, 0.001, 0.02, 0.5, 0.999999])
def test_flags_exactly_at_the_budget_raise_nothing(budget):
    assert firing(flags((200_000, budget)), budget=budget, every=2_000) == [False]


@pytest.mark.parametrize(("budget", "rate"), [(0.001, 0.004), (0.02, 0.04), (0.5, 0.7), (0.9, 1)])
def test_an_excess_fires_once_and_resolves_once(budget, rate):
    flagged = flags((5_000, budget / 2), (30_000, rate), (200_000, budget / 4))
    assert firing(flagged, budget=budget, every=5_000) == [False, True, False]


def test_the_counts_cover_the_excess_and_not_the_quiet_past():
    breach = states(flags((10_000, 0.01), (1_000, 0.15)))[-1]
    assert breach.firing
    assert breach.total == pytest.approx(1_000, abs=100)
    assert breach.count / breach.total == pytest.approx(0.15, abs=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_it_resolves_within_4000_scores_however_long_it_fired(seed):
    flagged = flags((20_000, 0.15), (4_000, 0.01), seed=seed)
    assert firing(flagged, every=4_000) == [True, False]


def test_unmeasured_scores_count_for_nothing():
    measured = flags((3_000, 0.1))
    mixed = np.column_stack((measured, np.full((3_000, 9), UNMEASURED))).ravel()
    assert states(mixed, every=10_000) == states(measured)


@pytest.mark.parametrize("offset", range(10))
def test_one_burst_of_40_flags_is_not_a_breach(offset):
    flagged = flags((3_000 + offset, 0.015), (40, 1), (500, 0.015), seed=offset)
    assert firing(flagged, every=200) == [False]


@pytest.mark.parametrize("request_size", [1, 1_000])
def test_clustered_flags_within_the_budget_raise_nothing(request_size):
    risk, _ = clustered(np.random.default_rng(0), 200_000, 0.7)
    flagged = risk > np.quantile(risk, 0.98)
    assert firing(flagged, request_size=request_size) == [False]


def test_the_outcome_is_the_same_in_any_chunks_and_through_storage():
    flagged = flags((1_000, 0.01), (1_003, 0.1))
    stored, breach = TypeAdapter(Breach), Breach()
    for chunk in chunks(feed(np.zeros(2_003), flagged=flagged), 7):
        breach = watch_flags(stored.validate_json(stored.dump_json(breach)), chunk, 0.02)
    (whole,) = states(flagged, every=2_003)
    assert (breach.firing, breach.count, breach.total) == (True, whole.count, whole.total)
