"""The pruner, one step at a time, on a clock that the test moves."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from guardcal.domain.access import ADMIN
from guardcal.domain.batch import NO_TIME, Batch
from guardcal.domain.stream_limits import StreamLimits
from guardcal.runtime.settings import Settings
from guardcal.storage import retention
from guardcal.workflows.add_up import add_up
from guardcal.workflows.announce import Audience, announce
from guardcal.workflows.delete import delete_stream
from guardcal.workflows.ingest import ingest
from guardcal.workflows.prune import prune
from tests.support.clocked import Clocked
from tests.support.incidents import traffic
from tests.support.load import sql

DAY = 86_400
HOOKED = Audience("", has_webhook=True)


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(retention, "STEP", 500)


@pytest.fixture
def stream(database):
    return Clocked(database, "a", window_size=1_000, max_age_seconds=None, stale_after_seconds=None)


@pytest.fixture
def column(database_url):
    return lambda name, rows: [row[0] for row in sql(database_url, f"SELECT {name} FROM {rows}")]


@pytest.fixture
def seqs(column):
    return lambda stream: set(column("seq", f"scores WHERE stream_id = {stream.id}"))


def steps(stream, days, **settings):
    chosen = Settings(**settings)
    now = stream.now + timedelta(days=days)
    return prune(stream.database, chosen.retention, chosen.tuning, now)


def prune_after(stream, days, **settings):
    for _ in steps(stream, days, **settings):
        pass


def store_unseen(stream, scores, *, attack=False, key=None):
    """With no recalibration, so that they lie past the cursor."""
    n = len(scores)
    batch = Batch(stream.name, scores, np.full(n, NO_TIME), np.full(n, attack), None, b"1", key)
    ingest(stream.database, [batch], lambda: stream.now, StreamLimits(10))


def through(first, last):
    return set(range(first, last + 1))


def baseline(stream):
    return through(1, stream.state.published.baseline[1])


def test_old_scores_go_in_small_steps_but_for_the_window_and_the_baseline(stream, seqs):
    record = stream.post(traffic(14_000), size=1_000)
    prune_after(stream, 34)
    counts = [len(seqs(stream))]
    counts += [len(seqs(stream)) for _ in steps(stream, 36)]
    assert counts[0] == 14_000
    assert np.diff(counts).min() == -retention.STEP
    assert seqs(stream) == baseline(stream) | through(13_001, 14_000)
    stream.warm = None
    assert stream.wait() == record


def test_keep_scores_seconds_goes_by_when_each_arrived(stream, seqs):
    stream.post(traffic(12_000), size=1_000)
    stream.wait(days=2)
    stream.post(traffic(3_000, seed=1), size=1_000)
    prune_after(stream, 0, keep_scores_seconds=DAY)
    assert seqs(stream) == baseline(stream) | through(12_001, 15_000)


def test_pruning_first_adds_the_scores_and_statuses_to_the_totals(stream, column):
    stream.post(traffic(14_000), size=1_000)
    assert not column("1", "hourly_totals")
    prune_after(stream, 100)
    assert len(column("1", "scores")) < 14_000
    assert len(column("1", "history")) == 1
    assert column("scores", "hourly_totals") == [14_000]
    assert column("status", "status_changes ORDER BY version") == ["warming_up", "certified"]
    prune_after(stream, 401)
    assert not column("1", "hourly_totals")
    assert column("status", "status_changes") == ["certified"]


def test_nothing_past_the_cursor_goes(stream, seqs):
    stream.post(traffic(12_000), size=1_000)
    store_unseen(stream, traffic(3_000, seed=1))
    store_unseen(stream, traffic(30, seed=2), attack=True)
    prune_after(stream, 400, keep_attacks=10)
    assert seqs(stream) == baseline(stream) | through(11_001, 15_030)


def test_a_restart_can_still_be_undone_after_pruning(stream, seqs):
    before = stream.post(traffic(13_000), size=1_000)
    since = stream.now
    flooded = stream.post(traffic(4_000, shift=3, seed=1), size=1_000)
    assert "median_drift" in flooded.alerts
    prune_after(stream, 36)
    assert len(seqs(stream)) < 17_000 - 2_000
    undone = stream.remove(since=since)
    assert (undone.status, undone.n, undone.threshold) == ("certified", 1_000, before.threshold)


def test_a_window_enlarged_during_pruning_keeps_the_scores_it_has_taken_in(stream, seqs):
    stream.post(traffic(14_000), size=1_000)
    pruning = steps(stream, 36)
    next(_ for _ in pruning if len(seqs(stream)) < 14_000)
    record = stream.set_policy(window_size=20_000)
    list(pruning)
    assert len(seqs(stream)) == record.n == 14_000 - retention.STEP


def test_keep_attacks_spares_the_newest_however_old(stream, seqs):
    stream.post(traffic(1_200), size=600, attack=True)
    prune_after(stream, 400)
    assert len(seqs(stream)) == 1_200
    prune_after(stream, 0, keep_attacks=100)
    assert seqs(stream) == through(1_101, 1_200)


def test_keep_history_seconds_spares_what_was_being_served_and_what_is_firing(stream, column):
    stream.post(traffic(200))
    assert stream.set_policy(loosest_threshold=0.0).alerts == ("blind",)
    stream.set_policy(loosest_threshold=None)
    served = stream.set_policy(loosest_threshold=0.0)
    stream.wait(days=10)
    latest = stream.set_policy(budget=0.05)
    prune_after(stream, 70)
    assert [len(column("1", table)) for table in ("history", "events", "alerts")] == [6, 5, 2]
    prune_after(stream, 0, keep_history_seconds=5 * DAY)
    assert [len(column("1", table)) for table in ("events", "alerts")] == [5, 2]
    prune_after(stream, 0, keep_history_seconds=5 * DAY, keep_totals_seconds=DAY)
    assert sorted(column("version", "history")) == [served.version, latest.version]
    assert len(column("1", "events")) == 1
    assert column("resolved_at", "alerts") == [None]


def test_keep_idempotency_keys_seconds(stream, column):
    for key in ("old", "new"):
        stream.wait(hours=12)
        store_unseen(stream, traffic(1), key=key)
    prune_after(stream, 0)
    assert len(column("1", "receipts")) == 2
    prune_after(stream, 0, keep_idempotency_keys_seconds=3_600)
    assert column("idempotency_key", "receipts") == ["new"]


def test_keep_deliveries_seconds_gives_up_aloud(stream, column, caplog):
    stream.post([1.0] * 200)
    with stream.database.write() as connection:
        announce(connection, HOOKED, stream.id, stream.name, (), stream.now)
    prune_after(stream, 2)
    assert len(column("1", "deliveries")) == 1
    prune_after(stream, 2, keep_deliveries_seconds=DAY)
    assert not column("1", "deliveries")
    assert "Gave up on 1 webhook" in caplog.text


def delete(stream):
    audience = replace(HOOKED, has_webhook=False)
    delete_stream(stream.database, stream.name, audience, ADMIN, stream.now)


def test_a_deleted_streams_rows_go_and_its_successors_stay(database, stream, column):
    stream.post(traffic(1_200))
    store_unseen(stream, traffic(1), key="k")
    list(add_up(database, stream.id, stream.now))
    assert column("stream_id", "hourly_totals") == [stream.id]
    delete(stream)
    successor = Clocked(database, "a")
    successor.post(traffic(10))
    prune_after(stream, 0)
    assert column("stream_id", "scores") == [successor.id] * 10
    assert set(column("stream_id", "history")) == {successor.id}
    assert not column("1", "receipts") + column("1", "deleted_streams")
    for table in ("hourly_totals", "status_changes", "totals_cursors"):
        assert stream.id not in column("stream_id", table)


@pytest.mark.parametrize("engine", ["postgres"])
def test_a_second_replica_leaves_a_deleted_stream_to_the_one_clearing_it(database, stream, column):
    stream.post(traffic(1_200))
    delete(stream)
    with database.write() as first, database.write() as second:
        assert retention.clear_deleted(first)
        assert not retention.clear_deleted(second)
    prune_after(stream, 0)
    assert not column("1", "scores")


def test_a_stream_that_cannot_be_read_does_not_stop_the_rest(
    database, database_url, stream, column
):
    other = Clocked(database, "b")
    other.post(traffic(20), attack=True)
    sql(database_url, f"UPDATE stream_state SET pin = 'junk' WHERE stream_id = {stream.id}")
    prune_after(stream, 36, keep_attacks=5)
    assert len(column("1", "scores")) == 5
