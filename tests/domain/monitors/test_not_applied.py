import json
import math
from dataclasses import asdict, replace
from datetime import timedelta

import numpy as np
import pytest

from guardcal.domain.calibration.record import inclusive
from guardcal.domain.monitors.not_applied import KIND, NOT_APPLIED
from guardcal.domain.monitors.protocol import Context
from guardcal.domain.scores import NO_SCORES, Scores
from guardcal.domain.times import to_micros
from tests.support.clocked import Clocked
from tests.support.simulate import START, Simulated, benign

SERVED, FALLBACK, MINUTE, HOUR = 0.03, 0.5, 60, 3_600


class Reporting:
    """The monitor alone. Times are seconds from START, and `turns` are in minutes."""

    def __init__(self):
        self.sums, self.open, self.turns = NOT_APPLIED.initial, {}, []

    def post(self, second, applied, served=SERVED):
        applied = np.atleast_1d(np.asarray(applied, float))
        columns = (each for each in vars(NO_SCORES).values() if each is not None)
        blank = Scores(*(np.zeros(len(applied), each.dtype) for each in columns))
        arrived = blank.arrived + to_micros(START) + np.asarray(second * 1e6, np.int64)
        scores = replace(blank, arrived=arrived, applied=applied)
        context = Context(self.open, threshold=served)
        self.sums, events = NOT_APPLIED.advance(self.sums, scores, context)
        for event in events:
            self.open = {KIND: event} if event.verb == "raised" else {}
            self.turns.append(np.max(second) / MINUTE)

    def run(self, start, end, applied, every=10, served=SERVED):
        for second in range(start, end, every):
            self.post(second, applied(second) if callable(applied) else applied, served)
        return self

    @property
    def facts(self):
        return NOT_APPLIED.facts(self.sums, self.open[KIND])


@pytest.mark.parametrize("every", [5, 60, 300])
@pytest.mark.parametrize(("applied", "risk"), [(FALLBACK, FALLBACK), (math.inf, None)])
def test_it_fires_after_a_quarter_of_an_hour(applied, risk, every):
    watched = Reporting().run(0, HOUR, applied, every)
    assert watched.turns == [15]
    assert watched.facts == {"risk": risk, "since": START.isoformat(), "share": 1}


def test_one_replica_of_twenty_on_an_old_threshold_is_caught_among_others_that_lag():
    watched, served = Reporting(), SERVED + np.arange(400) * 1e-5
    for step in range(400):
        lagging = [served[max(step - (step + replica) % 7, 0)] for replica in range(19)]
        watched.post(5 * step, [SERVED, *lagging], served[step])
    assert watched.turns == [16]
    assert (watched.facts["risk"], watched.facts["share"]) == (SERVED, pytest.approx(0.05))


@pytest.mark.parametrize("values", [2, 3, 40])
def test_lagging_behind_a_threshold_that_comes_back_is_quiet(values):
    watched, served = Reporting(), SERVED + np.arange(720) % values * 1e-4
    for step in range(1, 720):
        watched.post(5 * step, served[(step - 1) // 6 * 6], served[step])
    assert watched.turns == []


@pytest.mark.parametrize("served", [0.0, 1e-50, 0.1, 1.0, -7.3, 2 - 1e-9, 1e30])
def test_the_inclusive_threshold_and_float32_copies_are_the_threshold(served):
    exact = [served, inclusive(served, "above")]
    copies = [float(form(np.float32(value))) for value in exact for form in (float, str)]
    assert Reporting().run(0, HOUR, exact + copies, MINUTE, served).turns == []
    assert Reporting().run(0, HOUR, served * 1.00001 + 1e-40, MINUTE, served).turns == [15]


def test_it_is_quiet_while_nothing_is_served_or_nothing_is_reported():
    assert Reporting().run(0, HOUR, [FALLBACK, math.inf], served=None).turns == []
    assert Reporting().run(0, HOUR, math.nan).sums == NOT_APPLIED.initial


@pytest.mark.parametrize("applied", [SERVED, FALLBACK])
def test_a_score_every_few_hours_is_quiet(applied):
    assert Reporting().run(0, 100 * HOUR, applied, 3 * HOUR).turns == []


@pytest.mark.parametrize("minutes_apart", [3, 10])
def test_replicas_that_start_on_their_fallback_are_quiet(minutes_apart):
    rng = np.random.default_rng(minutes_apart)

    def fleet(second):
        return [SERVED, FALLBACK if rng.random() < 1 / (3 * minutes_apart) else SERVED]

    assert Reporting().run(0, 12 * HOUR, fleet, 20).turns == []
    assert Reporting().run(0, 12 * HOUR, [FALLBACK, SERVED], minutes_apart * MINUTE).turns == []


@pytest.mark.parametrize(
    ("applied", "served"),
    [(SERVED, SERVED), (math.nan, SERVED), (FALLBACK, None), (FALLBACK, FALLBACK)],
)
def test_it_resolves_eight_minutes_after_the_last_wrong_report(applied, served):
    watched = Reporting().run(0, HOUR, FALLBACK).run(HOUR, 2 * HOUR, applied, served=served)
    assert watched.turns == [15, 68]


def test_it_resolves_although_replicas_still_start_on_the_same_fallback():
    watched = Reporting().run(0, HOUR, FALLBACK)
    watched.run(HOUR, 2 * HOUR, lambda second: SERVED if second % 300 else FALLBACK)
    assert watched.turns == [15, pytest.approx(73, abs=3)]


def test_it_stays_open_through_lulls_a_returning_threshold_and_lost_sums():
    watched, both = Reporting(), [SERVED, FALLBACK]
    watched.run(0, HOUR, both).run(HOUR, HOUR + 300, SERVED).run(HOUR + 300, 2 * HOUR, both)
    watched.run(5 * HOUR, 5 * HOUR + 90, SERVED).run(5 * HOUR + 90, 6 * HOUR, both)
    watched.run(6 * HOUR, 6 * HOUR + 120, FALLBACK, served=FALLBACK)
    watched.run(6 * HOUR + 120, 7 * HOUR, both)
    watched.sums = NOT_APPLIED.initial
    assert watched.facts["risk"] == FALLBACK
    watched.run(7 * HOUR, 8 * HOUR, lambda second: both if second // MINUTE % 2 else SERVED)
    assert (watched.turns, watched.facts["since"]) == ([15], START.isoformat())


def test_it_stays_open_for_a_second_stuck_value_when_the_first_is_mended():
    watched = Reporting().run(0, HOUR, [FALLBACK, FALLBACK, math.inf])
    assert watched.facts["risk"] == FALLBACK
    watched.run(HOUR, 2 * HOUR, [SERVED, SERVED, math.inf])
    assert (watched.turns, watched.facts["risk"]) == ([15], None)


def test_a_backlog_gives_the_same_facts():
    watched, seconds = Reporting(), np.arange(0, HOUR, 10)
    watched.post(seconds, np.where(seconds % 30, SERVED, math.inf))
    live = Reporting().run(0, HOUR, lambda second: SERVED if second % 30 else math.inf)
    assert watched.facts == live.facts | {"share": pytest.approx(1 / 3)}


def test_a_flood_of_values_neither_swells_the_sums_nor_hides_a_stuck_one():
    watched, rng = Reporting(), np.random.default_rng(0)
    for second in range(0, 20 * MINUTE, 2):
        noise = [*rng.normal(size=100), rng.choice([-1, 1]) * 1.7e308 * rng.random()]
        watched.post(second, [*noise, math.inf, math.inf], rng.random())
        assert len(json.dumps(asdict(watched.sums), allow_nan=False)) < 5_000
    assert (watched.turns, watched.facts["risk"]) == ([15], None)


def each_minute(stream, rng, minutes, applied, **options):
    for _ in range(minutes):
        stream.now += timedelta(seconds=59)
        record = stream.post(benign(rng, 20), applied=applied(), **options)
    return record


@pytest.mark.parametrize("flag", ["above", "below"])
def test_the_step_tells_a_guardrail_that_follows_from_one_that_does_not(flag):
    stream, rng = Simulated(flag=flag), np.random.default_rng(1)
    stream.post(benign(rng, 500))
    assert each_minute(stream, rng, 20, lambda: stream.record.threshold_inclusive).alerts == ()
    assert each_minute(stream, rng, 20, lambda: FALLBACK, age=timedelta(days=1)).alerts == ()
    assert KIND in each_minute(stream, rng, 17, lambda: FALLBACK).alerts


def test_the_alert_is_stored_outlasts_a_restart_and_a_removal_and_resolves(database):
    stream, rng = Clocked(database, "a"), np.random.default_rng(2)
    stream.post(benign(rng, 1_000))
    stream.post(benign(rng, 5), group="leaver")
    assert each_minute(stream, rng, 10, lambda: math.inf).alerts == ()
    stream.warm = None
    assert each_minute(stream, rng, 6, lambda: math.inf).alerts == (KIND,)
    assert stream.remove(group="leaver").alerts == (KIND,)
    (alert,) = stream.alerts()
    assert (alert.severity, alert.state, alert.facts["share"]) == ("warning", "firing", 1)
    assert each_minute(stream, rng, 9, lambda: stream.record.threshold).alerts == ()
    assert [(each.id, each.state) for each in stream.alerts()] == [(alert.id, "resolved")]
