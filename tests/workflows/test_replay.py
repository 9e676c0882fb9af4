"""Changes to a stream's policy or past, after which the monitors run again over stored scores."""

import hashlib
from contextlib import closing

import pytest
import sqlalchemy as sa

from guardcal.storage.db.database import Database
from guardcal.storage.db.migrate import migrate
from tests.support.clocked import Clocked
from tests.support.oracle import oracle_threshold
from tests.support.simulate import benign
from tests.support.stories import FLOOD, run_censored


@pytest.fixture(scope="module")
def sqlite(new_database):
    with closing(Database(new_database("sqlite"))) as database:
        migrate(database)
        yield database


@pytest.fixture
def normal(rng):
    return benign(rng, 3_000)


@pytest.fixture
def stream(sqlite, source, normal):
    clocked = Clocked(sqlite, source)
    clocked.post(normal, size=500)
    return clocked


def served(record):
    return record.status, record.reason, record.threshold, record.n, record.alerts


def test_a_new_budget_is_certified_on_the_same_window(stream, normal):
    version = stream.record.version
    record = stream.set_policy(budget=0.05, confidence=0.99)
    assert (record.threshold, record.version) == (oracle_threshold(normal, 0.05, 0.99), version + 1)


def test_any_change_of_policy_is_a_version_and_a_repeat_is_not(stream):
    before = stream.record
    for _ in range(2):
        record = stream.set_policy(on_drift="tighten")
        assert (record.threshold, record.version) == (before.threshold, before.version + 1)


def test_a_budget_that_the_window_cannot_back_is_held(stream):
    old = stream.record.threshold
    record = stream.set_policy(budget=0.0005)
    assert served(record) == ("held", "too_few_scores", old, 3_000, ())
    assert record.scores_needed == 5_990 - 3_000


def test_a_window_that_shrinks_can_grow_back(stream, normal):
    before = served(stream.record)
    assert stream.set_policy(window_size=500).threshold == oracle_threshold(normal[-500:])
    assert served(stream.set_policy(window_size=10_000)) == before
    assert stream.set_policy(max_age_seconds=1).n == 0
    assert served(stream.set_policy(max_age_seconds=None)) == before


def test_flags_from_a_looser_budget_are_no_breach_of_a_stricter_one(stream, rng):
    stream.set_policy(budget=0.2)
    stream.post(benign(rng, 2_000), size=500)
    stream.post([0.001], group="erased")
    stream.set_policy(budget=0.02)
    assert stream.post(benign(rng, 500)).alerts == ()
    assert stream.remove(group="erased").alerts == ()


def test_turning_the_flag_round_recalibrates_and_turns_the_drift_round(stream, normal, rng):
    assert stream.set_policy(flag="below").threshold == -oracle_threshold(-normal)
    stream.post(benign(rng, 1_000, 2), size=250)
    record = stream.set_policy(flag="above")
    assert record.status == "certified"
    assert 800 < record.n < 1_000
    assert {alert.direction for alert in stream.alerts() if alert.kind == "median_drift"} == {"up"}


def test_switching_to_tighten_takes_back_a_followed_flood_and_follow_lets_go(stream, rng):
    old = stream.record.threshold
    followed = stream.post(benign(rng, 1_000, FLOOD), size=250).threshold
    record = stream.set_policy(on_drift="tighten")
    assert (record.reason, record.threshold) == ("drift", old)
    assert stream.set_policy(on_drift="follow").threshold == followed


def test_accepting_with_no_alarm_changes_nothing(stream):
    record, drift = stream.record, stream.state.sums["drift"]
    assert (stream.accept(), stream.state.sums["drift"]) == (record, drift)


def test_accepting_takes_the_latest_of_several_changes_as_normal(stream, rng):
    for shift in (FLOOD, 2):
        followed = stream.post(benign(rng, 1_500, shift), size=250)
    record = stream.accept()
    assert (record.threshold, record.n) == (followed.threshold, followed.n)
    stream.post(benign(rng, 3_000, 2), size=500)
    assert stream.state.published.summary.status == "stable"
    assert "median_drift" in stream.post(benign(rng, 500)).alerts


def test_accepting_ends_a_censored_feed(stream, rng):
    assert run_censored(stream, rng, 4_000)[-1].reason == "censored_feed"
    record = stream.accept()
    assert (record.status, record.alerts) == ("certified", ())


def test_erasing_one_person_does_not_end_a_hold(stream, rng):
    stream.set_policy(on_drift="tighten")
    old = stream.post([0.001], group="erased").threshold
    before = stream.post(benign(rng, 1_000, FLOOD), size=250)
    record = stream.remove(group="erased")
    assert (record.reason, record.threshold, record.alerts) == ("drift", old, before.alerts)
    assert {alert.state for alert in stream.alerts()} == {"firing"}


def test_removing_a_flood_that_was_accepted_by_mistake_undoes_that_too(stream, rng):
    before, since = served(stream.record), stream.now
    stream.post(benign(rng, 1_000, FLOOD), size=250)
    stream.accept()
    assert served(stream.remove(since=since)) == before


def test_removing_later_scores_does_not_undo_an_acceptance(stream, rng):
    stream.post(benign(rng, 1_000, 2), size=250)
    accepted, since = stream.accept(), stream.now
    stream.post(benign(rng, 1_000, FLOOD), size=250)
    assert served(stream.remove(since=since))[:4] == served(accepted)[:4]
    assert stream.state.published.summary.status == "stable"


def test_a_threshold_from_removed_scores_is_not_held(stream, rng):
    stream.set_policy(max_age_seconds=86_400)
    old, since = stream.wait(days=2).threshold, stream.now
    assert stream.post([*benign(rng, 148), 0.99]).threshold == 0.99
    assert served(stream.remove(since=since)) == ("held", "too_few_scores", old, 0, ())


def test_a_group_has_the_same_number_in_every_process_and_database(database):
    stream = Clocked(database, "chat")
    for group in ("user-7", "é語", None):
        stream.post([0.1], group=group)
    digests = [hashlib.sha256(name.encode()).digest() for name in ("user-7", "é語")]
    numbers = [int.from_bytes(digest[:8], signed=True) for digest in digests]
    assert stream.state.sums["drift"].leftover.group == (*numbers, 0)


def spoil_state(stream):
    with stream.database.write() as connection:
        spoil = sa.text("UPDATE stream_state SET state = '[0, {}]' WHERE stream_id = :id")
        connection.execute(spoil, {"id": stream.id})


STORIES = {
    "steady": lambda stream, rng: None,
    "followed": lambda stream, rng: stream.post(benign(rng, 1_000, 2), size=250),
    "just restarted": lambda stream, rng: stream.post(benign(rng, 150, FLOOD)),
    "held by tighten": lambda stream, rng: (
        stream.set_policy(on_drift="tighten"),
        stream.post(benign(rng, 1_000, FLOOD), size=250),
    ),
    "accepted": lambda stream, rng: (stream.post(benign(rng, 500, -2)), stream.accept()),
    "censored": lambda stream, rng: run_censored(stream, rng, 4_000),
}


@pytest.mark.parametrize("story", STORIES)
def test_a_state_that_is_not_recognised_is_rebuilt_from_the_scores(stream, rng, story):
    STORIES[story](stream, rng)
    before, alerts = stream.record, stream.alerts()
    spoil_state(stream)
    record = stream.wait()
    assert served(record) == served(before)
    assert record.version >= before.version
    assert [(a.id, a.state) for a in stream.alerts()] == [(a.id, a.state) for a in alerts]


def test_a_replay_that_skips_a_long_quiet_past_ends_up_in_the_same_place(stream, rng):
    stream.set_policy(window_size=500)
    stream.post([0.001], group="erased")
    before, since = served(stream.post(benign(rng, 7_000), size=3_500)), stream.now
    stream.post(benign(rng, 1_000, FLOOD), size=500)
    assert served(stream.remove(since=since)) == before

    drifted = stream.post(benign(rng, 7_000, -2), size=3_500)
    changed_at = stream.state.published.summary.changed_at
    assert served(stream.remove(group="erased")) == served(drifted)
    assert stream.state.published.summary.changed_at == changed_at
    spoil_state(stream)
    assert served(stream.wait()) == served(drifted)


def test_removing_what_seemed_to_mend_a_censored_feed_brings_the_hold_back(stream, rng):
    held = run_censored(stream, rng, 8_000)[-1]
    assert "censored_feed" not in stream.post(benign(rng, 20, FLOOD), group="bad").alerts
    more = benign(rng, 1_000)
    assert stream.post(more[more <= held.threshold]).status == "certified"
    record = stream.remove(group="bad")
    assert (record.reason, record.threshold) == ("censored_feed", held.threshold)
    assert stream.post(benign(rng, 2_000)).status == "certified"


def test_a_feed_is_found_censored_again_without_the_score_that_raised_the_alarm(stream, rng):
    run_censored(stream, rng, 8_000)
    fired = stream.state.decisions.open["censored_feed"].found.seq
    assert any(first <= fired <= last for first, last in stream.state.spared()[2:])
    with stream.database.write() as connection:
        where = f"stream_id = {stream.id} AND seq = {fired}"
        connection.execute(sa.text(f"UPDATE scores SET \"group\" = 'user' WHERE {where}"))
    stream.remove(group="user")
    assert run_censored(stream, rng, 4_000)[-1].reason == "censored_feed"


def test_erasing_an_unrelated_score_does_not_end_the_hold_of_a_censored_feed(stream, rng):
    stream.post([0.001], group="erased")
    held = run_censored(stream, rng, 8_000)[-1]
    assert served(stream.remove(group="erased"))[:3] == ("held", "censored_feed", held.threshold)


def test_a_removal_behind_many_attack_scores_does_not_end_a_budget_breach(stream, rng):
    stream.set_policy(on_drift="tighten")
    assert "budget_breach" in stream.post(benign(rng, 1_000, 2), size=500).alerts
    stream.post(benign(rng, 16_000), attack=True)
    stream.post([0.9], group="one", attack=True)
    assert "budget_breach" in stream.remove(group="one").alerts
