"""Feeds on which a certified threshold must stay safe to enforce.

Each is told in small and large requests, on several scales, with `flag` either way, and under
both values of `on_drift`.
"""

import csv
from datetime import UTC, datetime, timedelta
from itertools import pairwise, product

import numpy as np
import pytest
from scipy.special import expit

from guardcal.domain.policy import Pin
from tests.support.needs import shared_data
from tests.support.oracle import oracle_threshold
from tests.support.simulate import Simulated
from tests.support.stories import episodes, finding

SCALES = {
    "probability": expit,
    "logit": lambda x: x,
    "float32": lambda x: expit(x + 12).astype("f4"),
}
ATTACK = 8
"""A shift, in logits, far past any threshold."""


class Feed:
    """Takes logits, in which high is risky, and posts them on a detector's own scale."""

    def __init__(self, scale, flag, on_drift, size, seed):
        self.sign, self.size, self.rng = 1 if flag == "above" else -1, size, seed
        self.scale, self.policy = SCALES[scale], {"flag": flag, "on_drift": on_drift}
        self.start()

    def start(self, **policy):
        self.stream, self.flags, self.users = Simulated(**self.policy | policy), 0, 1_000

    def logits(self, n, shift=0.0):
        return self.rng.normal(-6 + shift, 1.2, n)

    def scores(self, logits):
        return self.sign * np.asarray(self.scale(np.asarray(logits, float)), float)

    def new_users(self, n):
        self.users += n
        return np.arange(self.users - n, self.users)

    def send(self, logits, groups=None, size=None, **options):
        """The record after each request. `flags` counts what the guardrail would have blocked."""
        scores, records, size = self.scores(logits), [], size or self.size
        for rows in (slice(start, start + size) for start in range(0, len(scores), size)):
            if self.stream.state.published and (served := self.stream.record.threshold) is not None:
                self.flags += np.count_nonzero(self.sign * scores[rows] > self.sign * served)
            part = None if groups is None else groups[rows]
            records.append(self.stream.post(scores[rows], groups=part, **options))
        return records

    def settle(self, n=5_000, grouped=False):
        groups = self.new_users(n) if grouped else None
        record = self.send(self.logits(n), groups, size=1_000)[-1]
        assert (record.status, record.alerts) == ("certified", ())
        self.flags = 0
        return record

    def oracle(self, logits):
        return self.sign * oracle_threshold(self.sign * self.scores(logits))


SETTINGS = list(product(SCALES, ("above", "below"), ("follow", "tighten"), (50, 1_000)))


# Half of the combinations, chosen so that every pair of values still meets.
@pytest.fixture(
    params=[each for place, each in enumerate(SETTINGS) if place.bit_count() % 2 == 0],
    ids=lambda each: "-".join(map(str, each)),
)
def feed(request):
    return Feed(*request.param, np.random.default_rng(SETTINGS.index(request.param)))


def alerts(records):
    return {kind for record in records for kind in record.alerts}


@pytest.mark.parametrize("failure", [-30, 30])
def test_an_outage_is_held_and_the_old_window_carries_on(feed, failure):
    before, after = feed.logits(5_000), feed.logits(1_000)
    healthy = feed.send(before, size=1_000)[-1]
    down = feed.send([failure] * 400)
    assert {(r.status, r.reason, r.threshold, r.n, r.alerts) for r in down} == {
        ("held", "constant_scores", healthy.threshold, 5_000, ("stuck",))
    }
    assert finding(feed.stream, "stuck").severity == "critical"
    back = feed.send(after)
    assert {(record.status, record.alerts) for record in back} == {("certified", ())}
    assert (back[-1].n, back[-1].threshold) == (6_000, feed.oracle([*before, *after]))


def test_an_outage_inside_a_request_stays_out_of_the_window(feed):
    logits = feed.logits(7_000)
    records = feed.send([*logits[:5_300], *[-30] * 400, *logits[5_300:]], size=1_000)
    assert (records[-1].n, records[-1].threshold) == (7_000, feed.oracle(logits))
    assert alerts(records) == set()


@pytest.mark.parametrize("down", [0.7, 0.985])
def test_a_detector_that_answers_now_and_then_is_one_outage(feed, down):
    feed.settle()
    records = feed.send(np.where(feed.rng.random(2_000) < down, -30, feed.logits(2_000)))
    assert {record.reason for record in records[-2:]} == {"constant_scores"}
    records += feed.send(feed.logits(500))
    assert episodes(records, "stuck")[-2:] == [True, False]
    assert len(episodes(records, "stuck")) <= 3
    assert (records[-1].status, records[-1].alerts, records[-1].n > 5_500) == (
        "certified",
        (),
        True,
    )


def test_two_failure_values_in_one_request_are_both_left_out(feed):
    feed.settle()
    record = feed.send([*[-30] * 1_000, *feed.logits(100), *[30] * 400], size=1_500)[-1]
    assert (record.reason, record.n) == ("constant_scores", 5_100)


def test_an_outage_at_a_common_value_undoes_the_drift_that_it_first_looked_like(feed):
    healthy = feed.send(np.maximum(feed.logits(5_000), -5), size=1_000)[-1]
    record = feed.send([-5] * 1_000)[-1]
    assert (record.alerts, record.threshold) == (("stuck",), healthy.threshold)
    assert feed.send(np.maximum(feed.logits(1_000), -5))[-1].n > 5_900


def test_a_binary_detector_that_seldom_fires_is_not_stuck(feed):
    logits = np.where(feed.rng.random(30_000) < 0.001, 30, -30)
    assert alerts(feed.send(logits, size=max(feed.size, 250))) == set()


def test_a_return_to_a_known_level_restores_its_threshold(feed):
    normal = feed.settle()
    feed.send(feed.logits(2_000, -3))
    feed.flags = 0
    records = feed.send(feed.logits(1_000), size=min(feed.size, 100))
    assert feed.flags <= 120
    assert normal.threshold in [record.threshold for record in records[:2]]
    assert {each.severity for each in feed.stream.published.findings} == {"warning"}


def test_accepting_a_quiet_night_does_not_lower_the_ceiling(feed):
    feed.settle()
    feed.send(feed.logits(2_000, -3))
    feed.stream.accept()
    feed.flags = 0
    feed.send(feed.logits(1_000), size=min(feed.size, 100))
    assert feed.flags <= 120


def test_one_user_with_ten_attacks_is_set_aside(feed):
    logits = feed.logits(900)
    records = feed.send([*logits, *[11.5] * 10], np.append(feed.new_users(900), [7] * 10))
    record = records[-1]
    assert (record.status, record.n, record.threshold) == ("certified", 900, feed.oracle(logits))
    assert (record.set_aside.groups, record.set_aside.scores) == (1, 10)
    assert "leaves out 10 scores from 1 group" in record.statement
    assert (feed.stream.published.set_aside, alerts(records)) == ((7,), set())


@pytest.mark.parametrize(("users", "share"), [(1, 1), (3, 1), (1, 0.2), (3, 0.2)])
def test_a_few_users_who_send_1000_attacks_restart_nothing_and_page_nobody(feed, users, share):
    feed.settle(grouped=True)
    n = int(1_000 / share)
    attack = feed.rng.permutation(n) < 1_000
    groups = np.where(attack, feed.rng.integers(1, users + 1, n), feed.new_users(n))
    records = feed.send(feed.logits(n, ATTACK * attack), groups, size=max(feed.size, 100))
    assert (alerts(records), feed.stream.state.decisions.restarts) == (set(), ())
    assert (records[-1].status, records[-1].set_aside.scores) == ("certified", 1_000)
    assert feed.sign * records[-1].threshold < feed.sign * feed.scores(-3)


@pytest.mark.parametrize(("users", "honest"), [(30, 5_000), (300, 300)])
def test_what_no_monitor_watches_never_moves_the_threshold(feed, users, honest):
    feed.send(feed.logits(honest), feed.rng.integers(10, 10 + users, honest), size=1_000)
    records = feed.send(feed.logits(1_000, ATTACK), feed.rng.integers(1, 4, 1_000))
    assert (alerts(records), records[-1].status, records[-1].n) == (set(), "certified", honest)


def test_attacks_in_bursts_leave_the_ceiling_where_it_was(feed):
    feed.start(on_drift="tighten")
    feed.settle()
    bursts = feed.logits(2_400, ATTACK * (np.arange(2_400) % 200 < 40))
    records = feed.send([*bursts, *feed.logits(6_000)], size=max(feed.size, 200))
    assert "censored_feed" not in alerts(records)
    held = {record.threshold for record in records if record.reason == "drift"}
    assert max(feed.sign * threshold for threshold in held) < feed.sign * feed.scores(-3.2)


def test_a_quiet_spell_on_a_scale_of_0_to_10_is_not_saturation():
    rng, stream = np.random.default_rng(0), Simulated()
    stream.post(rng.integers(0, 11, 3_000))
    assert not any("saturated" in stream.post(rng.integers(0, 2, 20)).warnings for _ in range(8))


def test_one_user_cannot_push_everyone_else_out_of_the_window(feed):
    feed.settle(grouped=True)
    records = feed.send(feed.logits(25_000, ATTACK), np.full(25_000, 7), size=2_500)
    records.append(feed.stream.wait(hours=2))
    assert (alerts(records), records[-1].status, records[-1].n) == (set(), "certified", 1_000)


def test_three_users_who_repeat_one_message_are_not_an_outage(feed):
    feed.settle(grouped=True)
    assert alerts(feed.send([11.5] * 1_000, feed.rng.integers(1, 4, 1_000))) == set()


def test_a_source_with_six_users_certifies_and_sees_drift(feed):
    record = feed.send(feed.logits(5_000), feed.rng.integers(1, 7, 5_000), size=1_000)[-1]
    assert (record.status, record.set_aside) == ("certified", None)
    assert "median_drift" in feed.send(feed.logits(300, 2), feed.rng.integers(1, 7, 300))[-1].alerts


def test_a_real_shift_among_many_users_is_blamed_on_none(feed):
    feed.settle(grouped=True)
    record = feed.send(feed.logits(200, 2), feed.new_users(50).repeat(4))[-1]
    assert ("median_drift" in record.alerts, feed.stream.state.decisions.muted) == (True, ())


@pytest.mark.parametrize("share", [0.3, 0.8])
@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_bot_that_sends_much_of_the_traffic_is_left_out(feed, share, from_the_start):
    if not from_the_start:
        feed.settle(grouped=True)
    bot = feed.rng.random(4_000) < share
    groups = np.where(bot, 7, feed.new_users(4_000))
    records = feed.send(feed.logits(4_000, -3 * bot), groups, size=max(feed.size, 200))
    assert (records[-1].status, records[-1].set_aside.scores) == ("certified", bot.sum())
    records += feed.send(feed.logits(1_000), feed.new_users(1_000), size=500)
    assert alerts(records) == set()


@pytest.mark.parametrize("start", [0, 5_000])
@pytest.mark.parametrize("limited", [False, True])
def test_an_honest_feed_after_a_thin_flood_does_not_look_censored(feed, start, limited):
    feed.start(loosest_threshold=float(feed.scores(-3)) if limited else None)
    logits = feed.logits(3_000, ATTACK * (feed.rng.random(3_000) < 0.08))
    logits = np.concatenate([feed.logits(start), logits, feed.logits(14_000)])
    assert "censored_feed" not in alerts(feed.send(logits, size=max(feed.size, 250)))


def test_a_burst_just_under_the_threshold_is_not_censoring_and_censoring_still_is(feed):
    logits = feed.logits(5_000)
    feed.send(logits, size=1_000)
    cut = oracle_threshold(logits)
    records = feed.send([*feed.rng.uniform(cut - 0.15, cut - 0.1, 60), *feed.logits(1_000)])
    assert (alerts(records), records[-1].n) == (set(), 6_060)
    for _ in range(24):
        logits = feed.logits(250)
        allowed = feed.sign * feed.scores(logits) <= feed.sign * feed.stream.record.threshold
        record = feed.send(logits[allowed], size=250)[-1]
    assert record.reason == "censored_feed"


@pytest.mark.parametrize("size", [20, 100, 1_000, 10_000])
def test_a_strongly_autocorrelated_sensor_does_not_look_censored(size):
    with shared_data("nab-machine-temperature.csv").open() as file:
        scores = [float(row["score"]) for row in csv.DictReader(file)]
    stream = Simulated()
    parts = (scores[start : start + size] for start in range(0, len(scores), size))
    assert "censored_feed" not in alerts(stream.post(part, split=1) for part in parts)
    assert "censored_feed" not in stream.state.decisions.turned
    assert len(stream.state.decisions.outages) <= 1  # It has over a hundred runs of one value.


def test_a_slow_clock_is_a_warning_and_after_an_hour_an_alert(feed):
    feed.settle()
    records = []
    for _ in range(8):
        feed.stream.now += timedelta(minutes=10)
        feed.send(feed.logits(20))
        records.append(feed.send(feed.logits(180, 2), age=timedelta(hours=2))[-1])
    assert all("late_scores" in record.warnings for record in records)
    assert [record.alerts for record in records] == [()] * 6 + [("late_scores",)] * 2
    record = feed.send(feed.logits(500))[-1]
    assert (record.warnings, record.alerts) in (((), ()), (("tied_at_threshold",), ()))


def test_one_import_of_old_scores_is_only_a_passing_warning(feed):
    feed.settle()
    assert "late_scores" in feed.send(feed.logits(1_000), age=timedelta(days=2))[-1].warnings
    feed.stream.now = feed.stream.state.due_at + timedelta(hours=1)
    record = feed.stream.wait()
    assert ("late_scores" in record.warnings, record.alerts) == (False, ())


@pytest.mark.parametrize(("cause", "attack"), [("ties", -2), ("flag", -12), ("overlap", -5)])
def test_a_threshold_that_catches_no_stored_attack_is_blind(feed, cause, attack):
    levels = feed.rng.choice([-8, -6, -4, -2], 2_000, p=[0.3, 0.55, 0.12, 0.03])
    feed.send(levels, size=1_000)
    assert feed.send([attack] * 19, attack=True)[-1].alerts == ()
    assert feed.send([attack], attack=True)[-1].alerts == ("blind",)
    assert finding(feed.stream, "blind").facts["cause"] == cause


def test_blind_does_not_flap_at_its_limit(feed):
    feed.start(window_size=2_000, loosest_threshold=float(feed.scores(-6 + 1.2 * 2.17)))
    records = feed.send(feed.logits(20_000), size=max(feed.size, 200))
    held = sum(a.status != b.status for a, b in pairwise(records))
    assert len(episodes(records, "blind")) <= min(5, held + 1)


def test_thirty_requests_a_day_cannot_certify_a_tenth_of_a_percent(feed):
    feed.start(budget=0.001)
    for _ in range(3):
        feed.stream.now += timedelta(days=1)
        record = feed.send(feed.logits(30))[-1]
    assert ("unreachable" in record.warnings, record.ready_at) == (True, None)
    record = feed.stream.set_policy(budget=0.02)
    assert "unreachable" not in record.warnings
    assert timedelta(days=1.8) < record.ready_at - feed.stream.now < timedelta(days=2.1)


def test_a_stream_that_loses_its_certificate_says_so_after_an_hour(feed):
    feed.start(max_age_seconds=86_400)
    feed.settle()
    assert feed.stream.wait(days=1).reason == "too_few_scores"
    assert feed.stream.state.due_at == feed.stream.now + timedelta(hours=1)
    assert feed.stream.wait(minutes=59).alerts == ()
    assert feed.stream.wait(minutes=1).alerts == ("uncertified",)
    assert feed.send(feed.logits(200))[-1].alerts == ()


def test_scores_too_old_for_any_window_raise_nothing(feed):
    age = feed.stream.now - datetime(2013, 1, 1, tzinfo=UTC)
    records = feed.send(np.append(feed.logits(3_000), feed.logits(1_000, 3)), size=500, age=age)
    records += feed.send(feed.logits(1_000, -2))
    assert (alerts(records), records[-1].n) == (set(), 1_000)


def test_a_breach_ends_with_its_cause(feed):
    feed.settle()
    feed.stream.pin = Pin(float(feed.scores(-5)))
    feed.stream.wait()
    assert feed.send(feed.logits(1_000))[-1].alerts == ("budget_breach",)
    feed.stream.pin = None
    assert alerts(feed.send(feed.logits(1_000))) == set()
    feed.send(feed.logits(1_000, 3))
    if feed.policy["on_drift"] == "tighten":
        assert "budget_breach" in feed.stream.record.alerts
        feed.stream.accept()
    assert "budget_breach" not in alerts([feed.stream.record, *feed.send(feed.logits(1_000, 3))])


def test_nothing_stricter_than_strictest_threshold_is_served(feed):
    feed.start(strictest_threshold=float(feed.scores(-4.5)))
    normal = feed.settle()
    record = feed.send(feed.logits(1_000, -3))[-1]
    assert (record.reason, record.threshold) == ("strictest_threshold", normal.threshold)
    assert "uncertified" in feed.stream.wait(hours=1).alerts
