import csv
import sys
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.traffic import clustered
from guardcal.domain.monitors.change import CHANGE
from guardcal.domain.monitors.drift import DRIFT
from guardcal.domain.monitors.protocol import Moment, StreamEvent, cleared
from guardcal.domain.times import from_micros
from guardcal.stats.quantiles import Quantile, quantile_interval
from tests.support.feeds import SECOND, Watched, chunks, feed
from tests.support.needs import shared_data
from tests.support.stories import run, settled

pytestmark = pytest.mark.filterwarnings("error")


def phases(*parts, seed=0):
    """Standard normal scores, from (count, shift) pairs."""
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.normal(shift, 1, count) for count, shift in parts])


def watched(risk, **options):
    return Watched(DRIFT, CHANGE).take(feed(risk, **options))


def drift_after(risk, **options):
    return watched(risk, **options).sums[DRIFT.name]


def changes(watch):
    """The restarts that the two monitors called for."""
    return [restart for restart in watch.decisions.restarts if restart.cause == "drift"]


def moves(watch):
    return [restart.move for restart in changes(watch)]


def directions(watch):
    return [direction for _, direction in moves(watch)]


def test_an_empty_baseline_makes_nothing_up():
    drift = drift_after([])
    assert (drift.watching, drift.baseline.summary, drift.baseline_end) == (False, None, 0)
    assert drift.quantiles.median == drift.quantiles.p99 == Quantile(None, None, None)


def test_eight_scores_give_a_median_but_no_p99_interval():
    drift = drift_after(np.arange(8.0))
    assert (drift.watching, drift.baseline_end, drift.quantiles.median.value) == (False, 8, 3)
    assert drift.quantiles.p99.high is None


def test_watching_starts_at_100_and_the_baseline_freezes_at_2000():
    risk = phases((5_000, 0))
    states = [drift_after(risk[:n]) for n in (99, 100, 1_999, 2_000, 5_000)]
    assert [drift.watching for drift in states] == [False, True, True, True, True]
    assert [bool(drift.baseline.summary) for drift in states] == [False, False, False, True, True]
    assert [drift.baseline_end for drift in states] == [99, 100, 1_999, 2_000, 2_000]
    assert states[-1].quantiles.p99 == quantile_interval(risk[:2_000], 0.99)


@pytest.mark.parametrize(("shift", "direction"), [(9, "up"), (-9, "down")])
def test_an_abrupt_change_is_dated_to_its_request_despite_gaps_in_seq(shift, direction):
    scores = feed(phases((3_003, 0), (300, shift)), request_size=77, first_seq=50, gap=3)
    (change,) = changes(Watched(DRIFT, CHANGE).take(scores))
    assert (change.move[1], change.began) == (direction, Moment.after(scores, 3_002))
    raised_by = (change.start.seq - 50) // 3
    assert 3_003 + 40 < raised_by < 3_003 + 100
    assert change.start.at == from_micros(scores.time[raised_by])


def test_an_alarm_freezes_an_unfinished_baseline_where_the_change_began():
    risk = phases((650, 0), (500, 9))
    drift = drift_after(risk, request_size=50)
    assert drift.baseline_end == 650
    assert drift.baseline.summary.median == quantile_interval(risk[:650], 0.5)


def test_a_filling_baseline_does_not_absorb_a_small_change():
    runs = [changes(watched(phases((1_000, 0), (5_000, 0.25), seed=seed))) for seed in range(20)]
    assert sum(map(bool, runs)) >= 15


def test_every_later_change_restarts_the_window_but_the_alert_keeps_its_first_alarm():
    watch = watched(phases((3_000, 0), (3_000, 1), (3_000, 2), (3_000, 0)))
    assert directions(watch) == ["up", "up", "down"]
    began = [change.began.seq for change in changes(watch)]
    assert began == pytest.approx([3_000, 6_000, 9_000], abs=40)
    first = changes(watch)[0]
    assert watch.decisions.shifts[first.move].found == first.start


@pytest.mark.parametrize("size", [90, 110, 150, 200, 300])
@pytest.mark.parametrize("shift", [9, -9])
def test_the_end_of_a_brief_flood_restarts_the_window_too(size, shift):
    _, end = changes(watched(phases((3_000, 0), (size, shift), (3_000, 0))))
    assert 3_000 + size < end.start.seq < 3_400 + size


def test_a_change_of_direction_replaces_the_shift():
    shifts = watched(phases((3_000, 0), (1_000, 2), (1_000, -2))).decisions.shifts
    assert ("median", "up") not in shifts
    assert shifts["median", "down"].began.seq == pytest.approx(4_000, abs=10)


def test_a_falling_p99_alone_alerts_but_does_not_restart():
    risk = phases((20_000, 0))
    risk[3_000:] = np.minimum(risk[3_000:], 2.0)
    watch = watched(risk)
    assert (list(watch.decisions.shifts), changes(watch)) == ([("p99", "down")], [])


def test_lasting_drift_is_never_calm():
    watch = watched(phases((2_000, 0), (50_000, 0.4)))
    assert ("median", "up") in watch.decisions.shifts
    assert "median_drift" not in [e.facts["kind"] for e in watch.events if e.kind == "calm"]


def test_calm_is_dated_to_soon_after_the_return_to_normal():
    decisions = watched(phases((3_000, 0), (1_000, -1), (8_000, 0))).decisions
    assert list(decisions.shifts) == [("median", "down")]
    since = decisions.calm_since["median_drift"]
    assert from_micros(4_000 * SECOND) < since < from_micros(5_000 * SECOND)


def test_a_shift_settles_a_day_after_the_scores_calmed_down():
    rng = np.random.default_rng(0)
    stream = settled(rng)
    run(stream, rng, 1_000, -1, size=500)
    run(stream, rng, 8_000, size=500)
    due = stream.state.decisions.calm_since["median_drift"] + timedelta(days=1)
    assert "median_drift" in stream.step(due - timedelta(seconds=1)).alerts
    assert "median_drift" not in stream.step(due).alerts
    assert "median_drift" not in stream.state.decisions.calm_since


def test_a_relapse_stops_the_clock():
    decisions = watched(phases((3_000, 0), (1_000, -1), (3_000, 0), (300, -1))).decisions
    assert "median_drift" in decisions.open.keys() - decisions.calm_since.keys()


def mend_a_censored_feed(watch, here):
    return watch.note(
        StreamEvent("censored_feed", "raised", here, here), cleared("censored_feed", here)
    )


def test_a_mended_feed_drops_pending_evidence_and_keeps_the_baseline():
    scores = feed(phases((3_000, 0), (100, 9)))
    assert changes(Watched(DRIFT, CHANGE).take(scores))
    watch = Watched(DRIFT, CHANGE).take(scores[:3_050])
    before = watch.sums[DRIFT.name].quantiles
    mend_a_censored_feed(watch, Moment.after(scores, 3_049)).take(scores[3_050:])
    assert (watch.decisions.shifts, changes(watch)) == ({}, [])
    assert watch.sums[DRIFT.name].quantiles == before


def test_a_mended_feed_keeps_open_shifts():
    scores = feed(phases((3_000, 0), (550, 2)))
    watch = Watched(DRIFT, CHANGE).take(scores[:3_500])
    before = watch.decisions.shifts
    mend_a_censored_feed(watch, Moment.after(scores, 3_499)).take(scores[3_500:])
    assert (watch.decisions.shifts, watch.decisions.calm_since) == (before, {})
    assert before


@pytest.mark.parametrize("size", [7, 77, 1_001])
def test_the_outcome_is_the_same_in_any_chunks_and_through_storage(size):
    risk, group = clustered(np.random.default_rng(0), 4_200, 0.3, at_once=20)
    risk[2_100:3_150] *= 20
    scores = feed(risk, request_size=7, group=group)
    whole, watch = Watched(DRIFT, CHANGE).take(scores), Watched(DRIFT, CHANGE)
    for chunk in chunks(scores, size):
        watch.take(chunk).through_storage()
    assert len(changes(whole)) == 2
    assert watch.decisions == whole.decisions
    sums = [each.sums[DRIFT.name].baseline.sums for each in (watch, whole)]
    assert sums[0] == pytest.approx(sums[1])


def test_the_sums_are_small_once_the_baselines_are_complete():
    watch = watched(phases((3_000, 0), (20_000, 1)), group=np.arange(23_000) // 4)
    assert watch.through_storage() < 7_000 * len(watch.monitors)


@pytest.mark.parametrize("rescale", [np.exp, lambda x: x * 1e307, lambda x: x * 1e-310])
def test_only_ranks_matter(rescale):
    risk = phases((3_000, 0), (2_000, 1), (2_000, 0))
    assert changes(watched(rescale(risk))) == changes(watched(risk)) != []


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=6))
def test_any_steady_mix_of_tied_values_is_quiet_and_storable(values):
    risk = np.random.default_rng(0).choice([*values, sys.float_info.max], 3_000)
    watch = watched(risk)
    sums = watch.sums
    watch.through_storage()
    assert (watch.events, watch.sums) == ([], sums)


@pytest.mark.parametrize(("later", "direction"), [(0.6, "up"), (0.4, "down")])
def test_a_constant_that_changes_is_drift(later, direction):
    (change,) = changes(watched([0.5] * 5_000 + [later] * 200))
    assert (change.move[1], change.began.seq) == (direction, 5_000)


def test_a_binary_detector_that_fires_far_more_often_is_drift():
    rate = np.repeat([0.015, 0.1], 4_000)
    assert moves(watched(np.random.default_rng(0).random(8_000) < rate)) == [("p99", "up")]


def test_100000_scores_all_one_percent_larger_raise_nothing():
    risk = np.exp(1.2 * phases((102_000, 0)))
    risk[2_000:] *= 1.01
    assert watched(risk, request_size=1_000).events == []


def test_scores_rising_five_percent_every_1000_are_caught():
    risk = np.exp(1.2 * phases((12_000, 0))) * 1.05 ** (np.arange(12_000) // 1_000)
    assert ("median", "up") in watched(risk, request_size=1_000).decisions.shifts


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("size", [1_000, 2_000, 100_000])
def test_a_sorted_export_raises_nothing_and_does_not_dull_the_monitor(size, order):
    watch = watched(np.sort(phases((size, 0)))[::order], request_size=size)
    assert watch.events == []
    watch.take(feed(phases((200, 1.1), seed=1), first_seq=size + 1))
    assert moves(watch) == [("median", "up")]


def test_a_few_permanent_groups_do_not_blind_the_monitor():
    tenant = np.random.default_rng(1).integers(1, 4, 10_600)
    (change,) = changes(watched(phases((10_000, 0), (600, 1.5)) + tenant, group=tenant))
    assert change.began.seq > 9_900


def real_scores(language, rng):
    with shared_data(f"profanity-{language}.csv").open() as file:
        return rng.permutation([float(row["score"]) for row in csv.DictReader(file)])


@pytest.mark.parametrize("request_size", [1, 1_000, 15_218])
def test_shuffled_english_is_quiet_and_german_after_it_restarts_the_window(request_size):
    rng = np.random.default_rng(request_size)
    english, german = real_scores("en", rng), real_scores("de", rng)
    watch = watched(english, request_size=request_size)
    assert watch.events == []
    watch.take(feed(german, request_size=request_size, first_seq=len(english) + 1))
    assert directions(watch) == ["up"]
    assert changes(watch)[0].start.seq - len(english) < 4_000
