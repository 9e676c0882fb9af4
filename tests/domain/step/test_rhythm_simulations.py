"""Traffic that changes with the hour. benchmarks/rhythm.py has the full-size figures."""

import csv
from copy import deepcopy
from functools import cache

import numpy as np
import pytest

from benchmarks import rhythm
from benchmarks.rhythm import SHAPES, Days
from tests.support.histories import restarted
from tests.support.needs import shared_data
from tests.support.oracle import oracle_threshold
from tests.support.simulate import benign
from tests.support.stories import FLOOD

OFFICE, STEADY = "Office hours +0.5", "Steady"
POLICIES = pytest.mark.parametrize("on_drift", ["follow", "tighten"])


@cache
def _lived(name, on_drift):
    days = Days(np.random.default_rng(0), 400, requests=1, on_drift=on_drift)
    return days, days.hours(24 * 11, SHAPES[name])


def lived(name, on_drift="follow", until=None):
    """A copy of a stream that is eleven days old, taken on to a clock hour if one is given."""
    days = deepcopy(_lived(name, on_drift)[0])
    days.requests, days.size = 2, 200
    if until is not None:
        days.hours((until - days.at.hour) % 24, SHAPES[name])
    return days


@POLICIES
def test_a_rhythm_is_quiet_and_within_budget_once_it_has_been_learnt(on_drift):
    days, hours = _lived(OFFICE, on_drift)
    assert any(hour.raised for hour in hours[:72])
    assert not any(hour.raised or hour.held for hour in hours[168:])
    assert days.stream.record.alerts == ()
    assert max(hour.fpr for hour in hours[168:]) < 0.026


@POLICIES
@pytest.mark.parametrize("name", [OFFICE, STEADY])
def test_a_shift_beyond_the_range_alerts_within_300_scores(name, on_drift):
    assert rhythm.delay_beyond(lived(name, on_drift), name) <= 300


def test_a_feed_censored_at_the_hours_threshold_is_noticed_that_day():
    days = lived(OFFICE, until=9)
    assert days.stream.record.basis == "time_of_day"
    days.requests, raised = 4, set()
    for _ in range(4 * 12):
        scores = benign(days.rng, 100, SHAPES[OFFICE](days.at))
        raised |= days.request(scores[scores <= days.stream.record.threshold])
    assert raised == {"censored_feed"}


@pytest.mark.parametrize("seed", [3, 6, 9])
def test_a_step_with_no_alert_yet_is_not_learnt_at_midnight(seed):
    assert rhythm.step_delay(np.random.default_rng(seed), per_hour=20) <= 3_000


def test_a_slow_ramp_cannot_drag_the_range_along():
    days = lived(OFFICE)
    start, before = days.at, days.stream.state.rhythm.learnt
    hours = days.hours(120, lambda at: SHAPES[OFFICE](at) + (at - start).total_seconds() / 864_000)
    assert any("median_drift" in hour.raised for hour in hours)
    assert days.stream.state.rhythm.learnt == before


def test_the_hours_threshold_is_scipys_on_earlier_days_and_survives_a_restart():
    stream = lived(OFFICE, until=9).stream
    record, basis = stream.record, stream.evidence.hour.basis.window
    assert (record.status, record.basis, record.n) == ("certified", "time_of_day", len(basis))
    assert record.threshold == oracle_threshold(basis.risk)
    assert set(basis.time // 3_600_000_000 % 24) == {9}
    assert "from this hour on earlier days" in record.statement
    assert restarted(stream, sums=None).step(stream.now) == record
    assert stream.set_policy(time_of_day=False).basis == "window"


def test_steady_traffic_keeps_the_windows_threshold():
    days = lived(STEADY)
    bases = [days.hours(1, SHAPES[STEADY]) and days.stream.record.basis for _ in range(100)]
    assert bases.count("window") >= 99


@POLICIES
@pytest.mark.parametrize("name", [OFFICE, STEADY])
@pytest.mark.parametrize("size", [30, 400])
def test_a_flood_does_not_loosen_its_hour_on_later_days(name, on_drift, size):
    days = lived(name, on_drift, until=9)
    days.request(benign(days.rng, size, FLOOD))
    days.request(benign(days.rng, 200, SHAPES[name](days.at)))
    for _ in range(2):
        days.hours(22, SHAPES[name])
        days.request(benign(days.rng, 200))
        days.request(np.append(benign(days.rng, 200), 0.99))
        assert days.hours(1, SHAPES[name])[0].recall > 0.5


@POLICIES
def test_a_thin_flood_all_day_loosens_no_hour_of_a_quiet_stream(on_drift):
    days = Days(np.random.default_rng(0), 100, requests=1, on_drift=on_drift)
    days.hours(120, SHAPES[OFFICE])
    for _ in range(12):
        days.request(
            benign(days.rng, 100, SHAPES[OFFICE](days.at) + FLOOD * (np.arange(100) % 9 == 0))
        )
    days.hours(48, SHAPES[OFFICE])
    assert min(hour.recall for hour in days.hours(72, SHAPES[OFFICE])) > 0.2


@POLICIES
def test_floods_at_one_hour_of_the_first_days_do_not_become_usual(on_drift):
    days = Days(np.random.default_rng(0), 200, requests=1, on_drift=on_drift)
    for day in range(5):
        days.hours(23, SHAPES[STEADY])
        days.request(benign(days.rng, 200, FLOOD * (day in (1, 2, 3)) * (np.arange(200) % 2)))
    days.hours(48, SHAPES[STEADY])
    assert "p99_drift" in days.request(benign(days.rng, 400, FLOOD * (np.arange(400) % 4 == 0)))


def test_floods_on_most_days_teach_the_hour_nothing_under_tighten():
    days = lived(STEADY, "tighten", until=9)
    for _ in range(5):
        days.hours(24, lambda at: 4 * (at.hour == 9))
    assert min(hour.recall for hour in days.hours(72, SHAPES[STEADY])) > 0.5


def test_recall_is_back_within_an_hour_of_a_lasting_fall():
    days = lived(OFFICE, until=7)
    hours = days.hours(48, lambda at: SHAPES[OFFICE](at) - 2.3)
    assert min(hour.recall for hour in hours[1:]) > 0.2
    assert np.mean([hour.recall for hour in hours[1:]]) > 0.75


def test_a_lasting_flood_in_the_first_week_is_never_learnt_under_tighten():
    days = Days(np.random.default_rng(0), 400, requests=1, on_drift="tighten")
    days.hours(24, SHAPES[STEADY])
    assert all(hour.held for hour in days.hours(96, lambda at: 3)[1:])
    days.hours(120, SHAPES[STEADY])
    assert "median_drift" in days.hours(1, lambda at: 3)[0].raised


def test_accepting_widens_the_range_and_removing_what_was_accepted_narrows_it_again():
    days = lived(OFFICE, until=9)
    stream, first = days.stream, days.stream.state.cursor + 1
    before = stream.state.rhythm.usual()
    days.hours(2, lambda at: 2)
    stream.accept()
    shifted = range(first, stream.state.cursor + 1)
    hours = days.hours(24, lambda at: 2 * rhythm.in_office(at))
    assert not any({"median_drift", "p99_drift"} & hour.raised for hour in hours)
    stream.remove(range(shifted[0], stream.state.cursor + 1))
    assert stream.state.rhythm.usual() == before


def test_removal_reaches_the_range_and_the_hours():
    stream = lived(OFFICE, until=9).stream
    scores = stream.past.all
    hour = scores.time // 3_600_000_000 % 24
    record = stream.remove(scores.seq[(hour >= 9) & (hour < 17)])
    assert (record.basis, stream.state.rhythm.learnt.varies) == ("window", False)


@POLICIES
def test_a_german_office_needs_no_accept_and_pages_no_one_in_its_second_week(on_drift):
    def scores(language):
        with shared_data(f"profanity-{language}.csv").open() as file:
            return np.array([float(row["score"]) for row in csv.DictReader(file)])

    rng = np.random.default_rng(0)
    raised, held, fpr = rhythm.german_office(rng, on_drift, scores("en"), scores("de"))
    assert (raised, held, fpr < 0.02) == (set(), 0, True)
