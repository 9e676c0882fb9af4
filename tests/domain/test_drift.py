import csv
import sys
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from benchmarks.traffic import clustered
from guardcal.domain.monitors.drift import Drift, restarted, settle, settles_at, watch
from guardcal.domain.times import from_micros
from guardcal.stats.quantiles import Quantile, quantile_interval
from tests.support.feeds import SECOND, chunks, feed
from tests.support.needs import shared_data

pytestmark = pytest.mark.filterwarnings("error")

DAY = timedelta(days=1)
STORED = TypeAdapter(Drift)


def phases(*parts, seed=0):
    """Standard normal scores, from (count, shift) pairs."""
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.normal(shift, 1, count) for count, shift in parts])


def watched(risk, **options):
    return watch(Drift(), feed(risk, **options))


def moves(shifts):
    return [shift.move for shift in shifts]


def test_an_empty_baseline_makes_nothing_up():
    drift, _ = watched([])
    assert (drift.watching, drift.frozen, drift.baseline_end) == (False, False, 0)
    assert drift.baseline_median == drift.baseline_p99 == Quantile(None, None, None)


def test_eight_scores_give_a_median_but_no_p99_interval():
    drift, _ = watched(np.arange(8.0))
    assert (drift.watching, drift.baseline_end, drift.baseline_median.value) == (False, 8, 3)
    assert drift.baseline_p99.high is None


def test_watching_starts_at_100_and_the_baseline_freezes_at_2000():
    risk = phases((5_000, 0))
    states = [watched(risk[:n])[0] for n in (99, 100, 1_999, 2_000, 5_000)]
    assert [drift.watching for drift in states] == [False, True, True, True, True]
    assert [drift.frozen for drift in states] == [False, False, False, True, True]
    assert [drift.baseline_end for drift in states] == [99, 100, 1_999, 2_000, 2_000]
    assert states[-1].baseline_p99 == quantile_interval(risk[:2_000], 0.99)


@pytest.mark.parametrize(("shift", "direction"), [(9, "up"), (-9, "down")])
def test_an_abrupt_change_is_dated_to_its_request_despite_gaps_in_seq(shift, direction):
    scores = feed(phases((3_003, 0), (300, shift)), request_size=77, first_seq=50, gap=3)
    _, (change,) = watch(Drift(), scores)
    assert change.direction == direction
    assert (change.began, change.began_at) == (scores.seq[3_002], from_micros(scores.time[3_002]))
    raised_by = (change.alarm - 50) // 3
    assert 3_003 + 40 < raised_by < 3_003 + 100
    assert change.alarm_at == from_micros(scores.time[raised_by])


def test_an_alarm_freezes_an_unfinished_baseline_where_the_change_began():
    risk = phases((650, 0), (500, 9))
    drift, _ = watched(risk, request_size=50)
    assert (drift.frozen, drift.baseline_end) == (True, 650)
    assert drift.baseline_median == quantile_interval(risk[:650], 0.5)


def test_a_filling_baseline_does_not_absorb_a_small_change():
    runs = [watched(phases((1_000, 0), (5_000, 0.25), seed=seed))[1] for seed in range(20)]
    assert sum(map(bool, runs)) >= 15


def test_every_later_change_restarts_the_window_but_the_alert_keeps_its_first_alarm():
    drift, changes = watched(phases((3_000, 0), (3_000, 1), (3_000, 2), (3_000, 0)))
    assert [change.direction for change in changes] == ["up", "up", "down"]
    assert [change.began for change in changes] == pytest.approx([3_000, 6_000, 9_000], abs=40)
    assert changes[0] in drift.shifts


@pytest.mark.parametrize("size", [90, 110, 150, 200, 300])
@pytest.mark.parametrize("shift", [9, -9])
def test_the_end_of_a_brief_flood_restarts_the_window_too(size, shift):
    _, (_, end) = watched(phases((3_000, 0), (size, shift), (3_000, 0)))
    assert 3_000 + size < end.alarm < 3_400 + size


def test_a_change_of_direction_replaces_the_shift():
    drift, _ = watched(phases((3_000, 0), (1_000, 2), (1_000, -2)))
    (median,) = (shift for shift in drift.shifts if shift.quantile == "median")
    assert (median.direction, median.began) == ("down", pytest.approx(4_000, abs=10))


def test_a_falling_p99_alone_alerts_but_does_not_restart():
    risk = phases((20_000, 0))
    risk[3_000:] = np.minimum(risk[3_000:], 2.0)
    drift, changes = watched(risk)
    assert (moves(drift.shifts), changes) == ([("p99", "down")], ())


def test_lasting_drift_never_settles():
    drift = Drift()
    for chunk in chunks(feed(phases((2_000, 0), (50_000, 0.4))), 1_000):
        drift, _ = watch(drift, chunk)
        assert "median" not in dict(drift.calm_since)
    assert ("median", "up") in moves(settle(drift, from_micros(0) + 99 * DAY, DAY).shifts)


def test_a_shift_settles_a_day_after_the_scores_calmed_down():
    drift, _ = watched(phases((3_000, 0), (1_000, -1), (8_000, 0)))
    due = settles_at(drift, DAY)
    assert from_micros(4_000 * SECOND) < due - DAY < from_micros(5_000 * SECOND)
    assert settle(drift, due - timedelta(seconds=1), DAY) == drift
    settled = settle(drift, due, DAY)
    assert (moves(drift.shifts), settled.shifts) == ([("median", "down")], ())
    assert settles_at(settled, DAY) is None


def test_a_relapse_stops_the_clock():
    drift, _ = watched(phases((3_000, 0), (1_000, -1), (3_000, 0), (300, -1)))
    assert settles_at(drift, DAY) is None


def test_a_restart_from_outside_drops_pending_evidence_and_keeps_the_baseline():
    scores = feed(phases((3_000, 0), (100, 9)))
    drift, _ = watch(Drift(), scores[:3_050])
    assert watch(drift, scores[3_050:])[1]
    after, changes = watch(restarted(drift), scores[3_050:])
    assert (changes, after.baseline_median) == ((), drift.baseline_median)


def test_a_restart_from_outside_keeps_open_shifts():
    drift, _ = watched(phases((3_000, 0), (500, 2)))
    assert restarted(drift).shifts == drift.shifts != ()


@pytest.mark.parametrize("size", [7, 77, 1_001])
def test_the_outcome_is_the_same_in_any_chunks_and_through_storage(size):
    risk, group = clustered(np.random.default_rng(0), 4_200, 0.3, at_once=20)
    risk[2_100:3_150] *= 20
    scores = feed(risk, request_size=7, group=group)
    whole, expected = watch(Drift(), scores)
    drift, changes = Drift(), ()
    for chunk in chunks(scores, size):
        drift, more = watch(STORED.validate_json(STORED.dump_json(drift)), chunk)
        changes += more
    assert len(expected) == 2
    assert (changes, drift.shifts, drift.calm_since) == (expected, whole.shifts, whole.calm_since)
    assert drift.baseline.sums == pytest.approx(whole.baseline.sums)


def test_the_state_is_small_once_the_baselines_are_complete():
    drift, _ = watched(phases((3_000, 0), (20_000, 1)), group=np.arange(23_000) // 4)
    assert len(STORED.dump_json(drift)) < 12_000


@pytest.mark.parametrize("rescale", [np.exp, lambda x: x * 1e307, lambda x: x * 1e-310])
def test_only_ranks_matter(rescale):
    risk = phases((3_000, 0), (2_000, 1), (2_000, 0))
    assert watched(rescale(risk))[1] == watched(risk)[1] != ()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=6))
def test_any_steady_mix_of_tied_values_is_quiet_and_storable(values):
    risk = np.random.default_rng(0).choice([*values, sys.float_info.max], 3_000)
    drift, _ = watched(risk)
    assert drift.shifts == ()
    assert STORED.validate_json(STORED.dump_json(drift)) == drift


@pytest.mark.parametrize(("later", "direction"), [(0.6, "up"), (0.4, "down")])
def test_a_constant_that_changes_is_drift(later, direction):
    _, changes = watched([0.5] * 5_000 + [later] * 200)
    assert [(change.direction, change.began) for change in changes] == [(direction, 5_000)]


def test_a_binary_detector_that_fires_far_more_often_is_drift():
    rate = np.repeat([0.015, 0.1], 4_000)
    _, changes = watched(np.random.default_rng(0).random(8_000) < rate)
    assert moves(changes) == [("p99", "up")]


def test_100000_scores_all_one_percent_larger_raise_nothing():
    risk = np.exp(1.2 * phases((102_000, 0)))
    risk[2_000:] *= 1.01
    assert watched(risk, request_size=1_000)[0].shifts == ()


def test_scores_rising_five_percent_every_1000_are_caught():
    risk = np.exp(1.2 * phases((12_000, 0))) * 1.05 ** (np.arange(12_000) // 1_000)
    assert ("median", "up") in moves(watched(risk, request_size=1_000)[0].shifts)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("size", [1_000, 2_000, 100_000])
def test_a_sorted_export_raises_nothing_and_does_not_dull_the_monitor(size, order):
    drift, _ = watched(np.sort(phases((size, 0)))[::order], request_size=size)
    assert drift.shifts == ()
    _, changes = watch(drift, feed(phases((200, 1.1), seed=1), first_seq=size + 1))
    assert moves(changes) == [("median", "up")]


def test_a_few_permanent_groups_do_not_blind_the_monitor():
    tenant = np.random.default_rng(1).integers(1, 4, 10_600)
    _, changes = watched(phases((10_000, 0), (600, 1.5)) + tenant, group=tenant)
    assert [change.began > 9_900 for change in changes] == [True]


def real_scores(language, rng):
    with shared_data(f"profanity-{language}.csv").open() as file:
        return rng.permutation([float(row["score"]) for row in csv.DictReader(file)])


@pytest.mark.parametrize("request_size", [1, 1_000, 15_218])
def test_shuffled_english_is_quiet_and_german_after_it_restarts_the_window(request_size):
    rng = np.random.default_rng(request_size)
    english, german = real_scores("en", rng), real_scores("de", rng)
    drift, _ = watched(english, request_size=request_size)
    assert drift.shifts == ()
    _, changes = watch(drift, feed(german, request_size=request_size, first_seq=len(english) + 1))
    assert [change.direction for change in changes] == ["up"]
    assert changes[0].alarm - len(english) < 4_000
