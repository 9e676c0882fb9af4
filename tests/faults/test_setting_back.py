"""What a wrong clock leaves behind, one kind at a time, on a clock that the test moves."""

from datetime import timedelta

import pytest

from guardcal.domain.calibration.state import Tuning
from guardcal.domain.timekeeping import LONGEST_PROBATION, NOTE_EVERY, Readings
from guardcal.runtime.settings import Settings
from guardcal.storage import history, outbox, states, timekeeping
from guardcal.workflows.announce import Audience, announce
from guardcal.workflows.prune import prune
from guardcal.workflows.set_back import set_back
from tests.support.clocked import Clocked
from tests.support.incidents import traffic
from tests.support.load import sql
from tests.support.simulate import START, Simulated

DAY, HOUR = timedelta(days=1), timedelta(hours=1)
STEADY = Readings(START, START, START, START)


def running(readings, start, duration):
    for tick in range(duration // NOTE_EVERY + 1):
        readings = readings.then(now := start + tick * NOTE_EVERY, now)
    return readings


@pytest.mark.parametrize(("gap", "probation"), [(HOUR, HOUR), (40 * DAY, LONGEST_PROBATION)])
def test_a_jump_ahead_is_believed_once_it_has_lasted(gap, probation):
    assert running(STEADY, START + gap, probation - NOTE_EVERY).trusted == START
    assert running(STEADY, START + gap, probation).trusted == START + gap + probation


def test_a_second_jump_does_not_serve_the_probation_of_the_first():
    assert running(running(STEADY, START + DAY, HOUR), START + 40 * DAY, HOUR).trusted == START


def test_a_slow_clock_is_never_believed_and_sets_nothing_back():
    slow = running(STEADY, START - 40 * DAY, DAY)
    assert (slow.trusted, slow.behind, slow.came_back) == (START, True, False)


@pytest.fixture
def stream(database):
    return Clocked(database, "a", stale_after_seconds=None)


def move_clock(stream, by):
    """As a running service notes it."""
    with stream.database.write() as connection:
        readings = timekeeping.load(connection) or Readings(*[stream.now] * 4)
        timekeeping.save(connection, readings.then(stream.now + by, stream.now))
    stream.now += by
    list(set_back(stream.database, Tuning(), lambda: stream.now))


def test_a_drift_that_only_the_clock_resolved_is_open_again(stream):
    stream.post(traffic(4_000))
    stream.post(traffic(1_500, shift=2, seed=1), size=500)
    before = stream.post(traffic(4_000, seed=2), size=500)
    assert "median_drift" in stream.state.decisions.calm_since
    move_clock(stream, 2 * DAY)
    assert "median_drift" not in stream.wait().alerts
    move_clock(stream, -2 * DAY)
    after = stream.wait()
    assert (after.alerts, after.status, after.threshold) == (
        before.alerts,
        before.status,
        before.threshold,
    )
    assert "median_drift" not in stream.wait(days=1).alerts


def test_a_change_of_policy_made_meanwhile_stands_and_is_dated_now(stream):
    stream.post(traffic(1_000))
    move_clock(stream, 2 * DAY)
    stream.set_policy(budget=0.05)
    move_clock(stream, -2 * DAY)
    assert stream.wait().budget == 0.05
    assert len(entries := stream.state.journal.entries) > 0
    assert all(entry.event.found.at <= stream.now for entry in entries)


def test_a_wrong_date_that_was_believed_is_set_back_once_a_person_vouches(stream, database_url):
    move_clock(stream, 2 * DAY)
    sql(database_url, "UPDATE timekeeping SET trusted = latest")
    ahead = stream.post(traffic(200)).computed_at
    move_clock(stream, -2 * DAY)
    assert stream.wait().computed_at == ahead
    sql(database_url, "UPDATE timekeeping SET trusted = latest")
    move_clock(stream, timedelta(0))
    assert stream.wait().computed_at < stream.now


def test_deadlines_and_notifications_fall_due_again(stream):
    stream.post([1.0] * 200)
    move_clock(stream, 2 * DAY)
    with stream.database.write() as connection:
        states.touch(connection, [stream.id], stream.now)
        announce(connection, Audience("", True), stream.id, stream.name, (), stream.now)
    move_clock(stream, -2 * DAY)
    with stream.database.read() as connection:
        assert len(states.due(connection, stream.now)) == 1
        assert outbox.any_due(connection, stream.now)


def test_packed_versions_are_set_back_too(stream, monkeypatch):
    monkeypatch.setattr(history, "PACK_SIZE", 4)
    stream.post(traffic(1_000))
    move_clock(stream, HOUR)
    for step in range(1, 9):
        stream.set_policy(budget=step / 100)

    def versions():
        with stream.database.read() as connection:
            return history.past(connection, stream.id, limit=100)

    before = versions()
    move_clock(stream, -HOUR)
    assert [(v.version, v.threshold) for v in versions()] == [
        (v.version, v.threshold) for v in before
    ]
    assert [v.computed_at for v in versions()] == [min(v.computed_at, stream.now) for v in before]


def test_the_last_weeks_hours_outlive_a_score_from_a_clock_far_ahead(stream):
    for hour in range(3):
        stream.wait(hours=1)
        stream.post(traffic(100, seed=hour))
    hours = stream.state.rhythm.hours
    move_clock(stream, 40 * DAY)
    stream.post([0.001])
    move_clock(stream, -40 * DAY)
    stream.wait()
    assert stream.state.rhythm.hours == hours


def test_scores_that_a_slow_clock_stamped_are_not_pruned_early_nor_take_others_along(
    stream, database_url
):
    stream.set_policy(window_size=1_000)
    stream.post(traffic(13_000), size=1_000)
    move_clock(stream, -40 * DAY)
    stream.post(traffic(100, seed=1))
    move_clock(stream, 40 * DAY)
    assert stream.post(traffic(2_000, seed=2)).status == "certified"
    list(prune(stream.database, Settings().retention, Tuning(), stream.now))
    assert sql(database_url, "SELECT count(*) FROM scores") == [(15_100,)]


def test_with_nothing_set_back_a_time_ahead_holds_up_no_score_and_no_publication():
    stream = Simulated()
    stream.post(traffic(1_000))
    stream.now += DAY
    stream.post([0.001])
    stream.now -= DAY
    before = stream.record
    stream.post([0.9] * 3, force=False)
    assert "late_scores" not in stream.record.warnings
    assert not len(stream.evidence.late)
    assert stream.record.threshold > before.threshold
