import numpy as np
import pytest

from benchmarks.traffic import clustered
from guardcal.domain.monitors.breach import BREACH
from guardcal.domain.scores import UNMEASURED
from tests.support.feeds import Watched, chunks, feed

pytestmark = pytest.mark.filterwarnings("error")


def flags(*parts, seed=0):
    """From (count, rate) pairs."""
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.random(count) < rate for count, rate in parts])


def watched(flagged, budget=0.02, **options):
    return Watched(BREACH, budget=budget).take(
        feed(np.zeros(len(flagged)), flagged=flagged, **options)
    )


def turns(flagged, **options):
    return [event.verb for event in watched(flagged, **options).events]


def counts(watch):
    """Those of the open alert."""
    return BREACH.facts(watch.sums[BREACH.name], watch.decisions.open[BREACH.name])


@pytest.mark.parametrize("budget", [1e-9, 0.001, 0.02, 0.5, 0.999999])
def test_flags_exactly_at_the_budget_raise_nothing(budget):
    assert turns(flags((200_000, budget)), budget=budget) == []


@pytest.mark.parametrize(("budget", "rate"), [(0.001, 0.004), (0.02, 0.04), (0.5, 0.7), (0.9, 1)])
def test_an_excess_fires_once_and_resolves_once(budget, rate):
    flagged = flags((5_000, budget / 2), (30_000, rate), (200_000, budget / 4))
    assert turns(flagged, budget=budget) == ["raised", "cleared"]


def test_the_counts_cover_the_excess_and_not_the_quiet_past():
    facts = counts(watched(flags((10_000, 0.01), (1_000, 0.15))))
    assert facts["total"] == pytest.approx(1_000, abs=100)
    assert facts["count"] / facts["total"] == pytest.approx(0.15, abs=0.03)


@pytest.mark.parametrize("seed", range(5))
def test_it_resolves_within_4000_scores_however_long_it_fired(seed):
    flagged = flags((20_000, 0.15), (4_000, 0.01), seed=seed)
    assert turns(flagged) == ["raised", "cleared"]


def test_unmeasured_scores_count_for_nothing():
    measured = flags((3_000, 0.1))
    mixed = np.column_stack((measured, np.full((3_000, 9), UNMEASURED))).ravel()
    assert counts(watched(mixed)) == counts(watched(measured))


@pytest.mark.parametrize("offset", range(10))
def test_one_burst_of_40_flags_is_not_a_breach(offset):
    flagged = flags((3_000 + offset, 0.015), (40, 1), (500, 0.015), seed=offset)
    assert turns(flagged) == []


@pytest.mark.parametrize("request_size", [1, 1_000])
def test_clustered_flags_within_the_budget_raise_nothing(request_size):
    risk, _ = clustered(np.random.default_rng(0), 200_000, 0.7)
    flagged = risk > np.quantile(risk, 0.98)
    assert turns(flagged, request_size=request_size) == []


def test_the_outcome_is_the_same_in_any_chunks_and_through_storage():
    flagged = flags((1_000, 0.01), (1_003, 0.1))
    watch = Watched(BREACH)
    for chunk in chunks(feed(np.zeros(2_003), flagged=flagged), 7):
        watch.take(chunk).through_storage()
    whole = watched(flagged)
    assert (watch.events, counts(watch)) == (whole.events, counts(whole))


@pytest.mark.parametrize(("threshold", "verbs"), [(0.5, ["raised"]), (1.0, [])])
def test_flags_count_only_if_the_threshold_now_served_would_give_them_too(threshold, verbs):
    flagged = flags((2_000, 0.15))
    watch = Watched(BREACH, threshold=threshold).take(feed(flagged, flagged=flagged))
    assert [event.verb for event in watch.events] == verbs
