"""Packing a busy stream's history changes no answer."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
import sqlalchemy as sa

from guardcal.domain.analysis.totals import TimeRange
from guardcal.storage import history, retention
from guardcal.storage.codecs import RECORD
from guardcal.storage.db import tables
from tests.support.simulate import START, Simulated, benign

PACK_SIZE = 256
"""Smaller than the real one, for speed."""
COUNT = 2 * PACK_SIZE + 10
EDGES = [1, 2, 100, PACK_SIZE, PACK_SIZE + 1, PACK_SIZE + 2, 2 * PACK_SIZE, COUNT - 9, COUNT]
TICK = timedelta(microseconds=1)


def fill(connection, count, gap=timedelta(seconds=5, microseconds=7), stream_id=1):
    """The records stored, oldest first. Each pair shares a time, and a seq is ten versions."""
    stream = Simulated()
    stream.post(benign(np.random.default_rng(0), 200))
    records = []
    for version in range(1, count + 1):
        at = START + version // 2 * gap
        record = replace(stream.record, version=version, computed_at=at, threshold=1 / version)
        bounds = replace(stream.published.bounds, through=10 * version)
        published = replace(stream.published, record=record, bounds=bounds)
        history.add(connection, stream_id, published, RECORD.dump_json(record).decode())
        records.append(record)
    return records


def rows(connection):
    return connection.scalar(sa.select(sa.func.count()).select_from(tables.history))


@pytest.fixture
def connection(database, monkeypatch):
    monkeypatch.setattr(history, "PACK_SIZE", PACK_SIZE)
    with database.write() as connection:
        yield connection


def test_every_read_of_packed_versions_equals_a_search_of_what_was_stored(connection, monkeypatch):
    records = fill(connection, COUNT)
    assert rows(connection) == 2 + 10
    newest_first = records[::-1]
    assert history.past(connection, 1, limit=1_000) == newest_first
    for version in EDGES:
        time = records[version - 1].computed_at
        for at in (time - TICK, time, time + TICK):
            served = [r for r in newest_first if r.computed_at <= at][:1]
            assert history.past(connection, 1, at=at) == served
        earlier = [r for r in newest_first if r.version < version][:3]
        assert history.past(connection, 1, limit=3, before_version=version) == earlier
        span = TimeRange(time, time + timedelta(minutes=1))
        within = [r for r in newest_first if span.since <= r.computed_at < span.until]
        assert history.past(connection, 1, limit=100, during=span) == within
        later = history.after(connection, 1, version, 20)
        assert [RECORD.validate_json(v.record) for v in later] == records[version : version + 20]
    sampled = history.sample(connection, 1, EDGES)
    assert [(v.version, v.seq) for v in sampled] == [(version, 10 * version) for version in EDGES]

    monkeypatch.setattr(history, "MOST_PACKS_SAMPLED", 2)
    sampled = history.sample(connection, 1, [100, 300, COUNT])
    assert [v.version for v in sampled] == [PACK_SIZE + 1, COUNT]

    kept = records[PACK_SIZE + 50]
    assert retention.trim_history(connection, 1, kept.computed_at + TICK, COUNT) == 1
    assert history.past(connection, 1, at=kept.computed_at) == [kept]
    assert history.oldest_version(connection, 1) == PACK_SIZE + 1


def test_a_slow_stream_is_not_packed_so_that_its_old_versions_can_be_pruned(connection):
    fill(connection, PACK_SIZE + 1, gap=timedelta(hours=1))
    assert rows(connection) == PACK_SIZE + 1
