"""Real processes whose clocks go wrong for a while."""

import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from guardcal.storage.db.tables import Instant, metadata
from tests.support.faketime import FakeClock
from tests.support.incidents import traffic
from tests.support.load import sql, stored
from tests.support.oracle import oracle_threshold
from tests.support.panels import RemotePanel
from tests.support.postgres import Postgres
from tests.support.scrape import Scrape
from tests.support.server import eventually

DAY = 86_400
QUICK = {"prune_seconds": 0.2, "publish_seconds": 0.5}


def days_ahead(server):
    return round((Scrape(server.http).value("time_seconds") - time.time()) / DAY)


def filled(server):
    """A stream with more scores than its window and baseline, which pruning must spare."""
    stream, scores = server.stream("a"), traffic(14_000).tolist()
    stream.set_policy(window_size=1_000)
    stream.post(scores)
    return stream, stored(server.database_url, "a")


def live_through_a_jump(server, stream):
    """While the clock is 40 days ahead."""
    eventually(lambda: days_ahead(server) == 40)
    eventually(lambda: stream.get()["n"] == 0)
    assert stream.post([0.0005])["n"] == 1
    server.call("GET", "/v1/report")  # Which adds that score to the hourly totals.
    assert Scrape(server.http).value("clock_jump_seconds") == pytest.approx(40 * DAY, abs=200)
    time.sleep(0.5)  # For some rounds of pruning.


def check_no_harm(server, stream, scores):
    """With the clock right again."""
    url, scores = server.database_url, [*scores, 0.0005]
    eventually(lambda: "Its times are set back" in server.log, 30)
    record = eventually(lambda: (found := stream.get())["n"] == 1_000 and found)
    assert (record["status"], record["alerts"]) == ("certified", [])
    assert record["threshold"] == oracle_threshold(scores[-1_000:])
    assert stored(url, "a") == scores

    receipt = stream.call("POST", "/scores", {"scores": [0.9] * 3})
    assert receipt["late"] == 0
    # With no `wait=true`, so this is a routine publication.
    eventually(lambda: stream.get()["threshold"] == oracle_threshold([*scores[-997:], *[0.9] * 3]))
    now = datetime.now(UTC)
    assert stream.get(at=now.isoformat())["version"] == stream.get()["version"]
    assert max(each["computed_at"] for each in stream.get("/history")["thresholds"]) < _iso(now)
    report = server.call("GET", "/v1/report", until=_iso(now + timedelta(hours=2)))
    assert report["streams"][0]["scores"] == len(scores) + 3
    assert _columns_ahead(url) == []
    assert Scrape(server.http).value("clock_jump_seconds") == 0
    assert "Traceback" not in server.log


def _iso(moment):
    return moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _columns_ahead(url):
    soon = time.time() + 60
    limit = f"{soon * 1e6:.0f}" if url.startswith("sqlite") else f"to_timestamp({soon})"
    return [
        str(column)
        for table in metadata.sorted_tables
        for column in table.c
        if isinstance(column.type, Instant)
        and column.name != "due_at"
        and sql(url, f'SELECT 1 FROM {table.name} WHERE "{column.name}" > {limit}')
    ]


def test_on_sqlite_a_clock_that_jumps_ahead_and_is_right_after_a_restart(
    start_server, new_database, tmp_path
):
    clock = FakeClock(tmp_path)
    with clock.given():
        server = start_server(new_database("sqlite"), **QUICK)
    stream, scores = filled(server)
    clock.set(days=40)
    live_through_a_jump(server, stream)
    server.kill()
    server.start()
    check_no_harm(server, stream, scores)


def test_on_postgres_a_replicas_clock_is_not_used_and_the_databases_may_jump(
    start_server, tmp_path
):
    postgres = Postgres(fsync=False)
    databases = FakeClock(postgres.folder)
    with databases.given():
        postgres.start()
    try:
        with FakeClock(tmp_path, days=-400).given():
            server = start_server(postgres.url(), **QUICK)
        assert days_ahead(server) == 0
        stream, scores = filled(server)
        databases.set(days=40)
        live_through_a_jump(server, stream)
        databases.set(days=0)
        check_no_harm(server, stream, scores)
    finally:
        postgres.__exit__()


def test_a_panel_gets_back_its_window_and_its_members_drift(start_server, new_database, tmp_path):
    clock = FakeClock(tmp_path)
    with clock.given():
        server = start_server(new_database("sqlite"), **QUICK)
    panel = RemotePanel(server, "p", {"drifts": 1, "steady": 1})
    drifts = [traffic(4_000), traffic(1_500, shift=2, seed=1), traffic(4_000, seed=2)]
    for rows in np.split(np.column_stack([np.concatenate(drifts), traffic(9_500, seed=3)]), 19):
        before = panel.post(rows)
    assert "median_drift" in before["alerts"]

    clock.set(days=40)
    eventually(lambda: days_ahead(server) == 40)
    meanwhile = panel.post([[0.0005, 0.0005]])
    assert (meanwhile["n"], "median_drift" in meanwhile["alerts"]) == (1, False)
    clock.set(days=0)
    eventually(lambda: "Its times are set back" in server.log, 30)

    after = panel.post([[0.0005, 0.0005]])
    assert after["n"] == before["n"] + 2
    for field in ("status", "alerts", "thresholds"):
        assert after[field] == before[field]
    assert _columns_ahead(server.database_url) == []
    assert "Traceback" not in server.log
