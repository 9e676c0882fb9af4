"""Orders of events that are too rare to meet by chance, played out one step at a time."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest
import sqlalchemy as sa

from guardcal.domain.access import ADMIN
from guardcal.domain.batch import NO_TIME, Batch, Details
from guardcal.domain.errors import UnavailableError
from guardcal.domain.names import StreamName
from guardcal.domain.stream_limits import StreamLimits
from guardcal.runtime.thresholds import ThresholdCache
from guardcal.runtime.worker_signal import WorkerSignal
from guardcal.runtime.writer import Writer
from guardcal.storage import records
from guardcal.workflows.announce import Audience
from guardcal.workflows.delete import delete_stream
from tests.support.clocked import Clocked
from tests.support.load import sql, stored


@pytest.fixture
def cache(database):
    return ThresholdCache(database, WorkerSignal())


def current(stream):
    with stream.database.read() as connection:
        return records.current(connection, stream.name)[0]


def test_a_slow_thread_cannot_put_back_an_older_threshold(database, cache):
    stream = Clocked(database, "a")
    older = current(stream)
    stream.post([0.5])
    cache.refresh()
    cache.put(older)
    assert cache.get(stream.name).body.decode() == current(stream).record != older.record


def test_a_slow_thread_cannot_keep_a_deleted_stream_alive(database, cache):
    stream = Clocked(database, "a")
    late = current(stream)
    delete_stream(database, stream.name, Audience("", False), ADMIN, stream.now)
    cache.refresh()
    cache.put(late)
    cache.refresh()
    assert cache.get(stream.name) is None


def test_after_an_outage_an_equal_revision_is_not_trusted(database, database_url, cache):
    stream = Clocked(database, "a")
    cache.refresh()
    sql(database_url, "UPDATE stream_state SET record = 'from a standby'")
    database.generation += 1
    cache.refresh()
    assert cache.get(stream.name).body == b"from a standby"


def test_a_slow_thread_cannot_bring_a_threshold_over_from_the_old_database(database, cache):
    stream = Clocked(database, "a")
    lost = replace(current(stream), revision=99, record="from the old primary")
    database.generation += 1
    cache.refresh()
    cache.put(lost, database.generation - 1)
    assert cache.get(stream.name).body.decode() == current(stream).record


def test_an_outage_in_mid_reload_leaves_the_thresholds_in_memory(database, cache, monkeypatch):
    def gone(*_):
        raise UnavailableError

    Clocked(database, "a")
    cache.refresh()
    before = cache.entries()
    database.generation += 1
    monkeypatch.setattr(records, "current", gone)
    with pytest.raises(UnavailableError):
        cache.refresh()
    assert cache.entries() == before != {}


def batch(score, id=None):
    columns = np.array([score]), np.array([NO_TIME]), np.array([False])
    return Batch(StreamName("a"), *columns, [Details(id, None, None)], b"digest")


@contextmanager
def one_commit(database):
    """All that is submitted in the block is written together, as the writer shuts down."""
    writer = Writer(database, limits=StreamLimits(1), max_pending=10)
    yield writer
    writer.close()
    writer.run()


def test_a_request_that_cannot_be_written_fails_alone(database, database_url):
    with one_commit(database) as writer:
        first, bad, last = map(writer.submit, [batch(1.0), batch(2.0, "\ud800"), batch(3.0)])
    assert "surrogates not allowed" in str(bad.exception())
    assert first.result().receipt.accepted == last.result().receipt.accepted == 1
    assert stored(database_url, "a") == [1.0, 3.0]


def test_a_stream_that_repeats_ids_spoils_one_transaction_and_not_each(database, database_url):
    writer, rollbacks = Writer(database, limits=StreamLimits(1), max_pending=10), []
    sa.event.listen(database.engine, "rollback", rollbacks.append)
    with ThreadPoolExecutor(1) as pool, closing(writer):
        pool.submit(writer.run)
        receipts = [writer.submit(batch(1.0, "r1")).result().receipt for _ in range(4)]
    assert [receipt.accepted for receipt in receipts] == [1, 0, 0, 0]
    assert stored(database_url, "a") == [1.0]
    assert len(rollbacks) == 1


def test_a_retry_that_shares_its_originals_commit_counts_once(database, database_url):
    with one_commit(database) as writer:
        sent = [writer.submit(batch(1.0, "r1")) for _ in range(2)]
    assert [each.result().receipt.accepted for each in sent] == [1, 0]
    assert stored(database_url, "a") == [1.0]
    with pytest.raises(UnavailableError, match="shutting down"):
        writer.submit(batch(2.0))
