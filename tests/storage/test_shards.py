"""What sharding asks of the queries. Some of it needs Citus in GUARDCAL_TEST_DATABASE_URL."""

import re
import uuid
from contextlib import ExitStack, closing
from datetime import timedelta

import numpy as np
import psycopg
import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from guardcal.domain.batch import NO_TIME, Batch
from guardcal.domain.calibration.state import Tuning
from guardcal.domain.errors import GuardcalError, UnavailableError
from guardcal.domain.names import StreamName
from guardcal.domain.stream_limits import StreamLimits
from guardcal.runtime import clock
from guardcal.storage.db import shards
from guardcal.storage.db.database import Database
from guardcal.storage.db.migrate import migrate
from guardcal.storage.db.tables import metadata
from guardcal.web import app
from guardcal.workflows.add_up import add_up, add_up_due
from guardcal.workflows.ingest import ingest
from guardcal.workflows.prune import Retention, prune
from tests.support import released
from tests.support.clocked import Clocked
from tests.support.load import sql
from tests.support.postgres import Postgres

on_postgres = pytest.mark.parametrize("engine", ["postgres"])

ACROSS_STREAMS = re.compile(r"WITH behind|DELETE FROM receipts WHERE receipts.created_at")
"""The lag metric, and the pruning of idempotency keys."""


@pytest.fixture
def cluster(external):
    if not (external and external.is_citus):
        pytest.skip("needs a Citus coordinator in GUARDCAL_TEST_DATABASE_URL")
    return external


def test_distributing_without_citus_says_so_and_changes_nothing(engine, request, tmp_path):
    url, cause = f"sqlite:///{tmp_path}/a.db", "the database is SQLite"
    if engine == "postgres":
        url, cause = request.getfixturevalue("postgres").new_database(), "does not run Citus"
    with closing(Database(url)) as database:
        with pytest.raises(GuardcalError, match=f"Cannot distribute: .*{cause}"):
            migrate(database, distribute=True)
        assert sa.inspect(database.engine).get_table_names() == []


def test_a_clusters_marker_is_ignored_where_there_is_no_citus(postgres):
    with closing(Database(postgres.new_database())) as database:
        with database.write() as connection:
            shards.mark_sharded(connection)
        migrate(database)
        assert Clocked(database, "chat").post([0.1, 0.2]).n == 2


@pytest.fixture(scope="module")
def statements(new_database):
    """A database, and what was asked of its large tables in the life of one stream."""
    url, seen = new_database("postgres"), {}

    def note(_connection, _cursor, statement, parameters, _context, _many):
        if tables_in(statement) & set(shards.SHARDED):
            seen[statement] = parameters[0] if isinstance(parameters, list) else parameters

    with closing(Database(url)) as database, pytest.MonkeyPatch.context() as patch:
        migrate(database)
        patch.setenv("GUARDCAL_DATABASE_URL", url)
        sa.event.listen(sa.Engine, "before_cursor_execute", note)
        try:
            live_a_life(database)
        finally:
            sa.event.remove(sa.Engine, "before_cursor_execute", note)
    assert set(shards.SHARDED) <= {table for each in seen for table in tables_in(each)}
    return url, seen


def tables_in(statement):
    return set(re.findall(r"(?:FROM|JOIN|INTO|UPDATE|USING|,) (\w+)\b(?!\.)", statement)) & set(
        metadata.tables
    )


def live_a_life(database):
    stream = "/v1/sources/chat"
    with TestClient(app.create_app(), base_url="http://localhost") as client:

        def call(method, path, body=None, **options):
            reply = client.request(method, path, json=body, **options)
            assert reply.is_success, f"{path}: {reply.text}"

        call("PATCH", f"{stream}/policy", {"levels": {"block": 0.005}})
        call("PUT", "/v1/panels/input", {"detectors": {"a": 1, "b": 1}, "budget": 0.02})
        requests = [{"scores": {"a": i % 7, "b": i % 11}, "id": str(i)} for i in range(400)]
        call("POST", f"{stream}/panels/input/scores?wait=true", {"requests": requests})
        for route in ("history", "interval", "drift", "groups", "scores"):
            call("GET", f"{stream}/{route}?detector=panel:input")
        for batch in range(3):
            scores = [
                {"score": x, "id": f"{batch}-{i}", "group": f"g{i}", "tags": {"topic": "a"}}
                for i, x in enumerate(np.random.default_rng(batch).random(400))
            ]
            key = {"Idempotency-Key": str(batch)}
            call("POST", f"{stream}/scores?wait=true", {"scores": scores}, headers=key)
        call("POST", f"{stream}/reviews", {"reviews": [{"id": "0-0", "label": "attack"}]})
        call("POST", "/v1/scores/remove", {"source": "chat", "group": "g1"})
        for path, methods in app.create_api().openapi()["paths"].items():
            if "get" in methods and re.findall("{.*?}", path) == ["{source}"]:
                call("GET", path.format(source="chat"))
        for path in (f"{stream}/interval?by=topic", "/v1/report", "/metrics", "/streams/chat"):
            call("GET", path)
        later = clock.now() + timedelta(minutes=45)
        list(add_up_due(database, later))
        keep = Retention(*[timedelta(minutes=1)] * 5)
        list(prune(database, keep, Tuning(), later))
        call("DELETE", stream)
        list(prune(database, keep, Tuning(), later))


def test_no_query_mixes_a_sharded_table_with_one_of_the_coordinators(statements):
    mixed = [each for each in statements[1] if tables_in(each) - set(shards.SHARDED)]
    assert [each for each in mixed if not ACROSS_STREAMS.match(each)] == []


def test_each_query_about_one_stream_goes_to_one_shard(cluster, statements):
    url, seen = statements
    tasks = {}
    with closing(Database(url)) as database, database.read() as connection:
        for statement, parameters in seen.items():
            plan = connection.exec_driver_sql(f"EXPLAIN {statement}", parameters).scalars()
            tasks[statement] = set(re.findall(r"Task Count: (\d+)", "\n".join(plan)))
    spread = [each for each, counts in tasks.items() if counts != {"1"}]
    assert spread == list(filter(ACROSS_STREAMS.match, seen))
    print(len(seen) - len(spread), "statements go to one shard;", len(spread), "to all")


def test_a_full_database_is_sharded_and_so_is_a_later_migrations_table(cluster, monkeypatch):
    url = cluster.new_database(sharded=False)
    released.restore(released.FOLDER / "0.1.0/postgres.xz", url)
    everything = "SELECT stream_id, seq, score, observed_at, id FROM scores ORDER BY 1, 2"
    before = sql(url, everything)
    with closing(Database(url)) as database:
        migrate(database, distribute=True)
        migrate(database, distribute=True)
        sql(url, "CREATE TABLE later AS SELECT stream_id, seq FROM scores")
        monkeypatch.setattr(shards, "SHARDED", [*shards.SHARDED, "later"])
        migrate(database)
    assert before
    assert sql(url, everything) == before
    assert sql(url, "SELECT count(*) FROM later") == [(len(before),)]
    placed = sql(
        url,
        "SELECT colocationid, pg_relation_size(logicalrelid) FROM pg_dist_partition "
        "WHERE partmethod = 'h' AND pg_table_is_visible(logicalrelid)",
    )
    assert placed == [(placed[0][0], 0)] * len(shards.SHARDED)


@on_postgres
def test_a_write_to_one_worker_and_the_coordinator_commits_in_two_phases(cluster, database):
    stream, sent = Clocked(database, "chat"), []
    with database.write() as connection:
        connection.connection.add_notice_handler(lambda notice: sent.append(notice.message_primary))
        connection.exec_driver_sql("SET LOCAL citus.log_remote_commands = on")
        connection.exec_driver_sql("UPDATE stream_state SET revision = revision + 1")
        connection.exec_driver_sql(f"DELETE FROM history WHERE stream_id = {stream.id}")
    assert any("PREPARE TRANSACTION" in command for command in sent)


@on_postgres
@pytest.mark.parametrize("key", [None, "key"])
@pytest.mark.parametrize("count", [1, 9])
def test_posted_scores_are_prepared_on_their_workers(cluster, database, count, key):
    sent = []

    def listen(connection, *_):
        connection.add_notice_handler(lambda n: sent.append((n.message_primary, n.message_detail)))
        connection.execute("SET citus.log_remote_commands = on")

    columns = np.ones(1), np.full(1, NO_TIME), np.zeros(1, bool), None, b"1"
    batches = [Batch(StreamName(f"s{n}"), *columns, idempotency_key=key) for n in range(count)]
    database.engine.dispose()
    sa.event.listen(database.engine, "connect", listen)
    ingest(database, batches, clock.now, StreamLimits(10))
    copied, prepared = (
        {link for command, link in sent if command.startswith(f"issuing {verb}")}
        for verb in ("COPY", "PREPARE TRANSACTION")
    )
    assert copied
    assert copied <= prepared


@pytest.fixture
def stream_and_shard(external):
    """A stream, a connection to the server that has its scores, and their table there.

    Without a cluster, one Postgres plays both parts.
    """
    with ExitStack() as stack:
        if is_citus := external and external.is_citus:
            url = external.new_database()
        else:
            posing = {"max_prepared_transactions": 1, "citus.version": 13}
            url = stack.enter_context(Postgres(fsync=False, **posing)).url()
        migrate(database := stack.enter_context(closing(Database(url))))
        stream, table, there = Clocked(database, "chat"), "scores", {}
        if is_citus:
            shard = f"get_shard_id_for_distribution_column('scores', {stream.id})"
            found = f"SELECT * FROM pg_dist_shard_placement WHERE shardid = {shard}"
            (place,) = sql(url, found)
            table, there = (
                f"scores_{place.shardid}",
                {"host": place.nodename, "port": place.nodeport},
            )
        yield stream, stack.enter_context(psycopg.connect(url, autocommit=True, **there)), table


def test_nothing_overlooks_scores_that_a_worker_has_yet_to_commit(stream_and_shard, monkeypatch):
    monkeypatch.setattr(shards, "COMMIT_WAIT_SECONDS", 0.05)
    (stream, worker, table), name = stream_and_shard, f"citus_test_{uuid.uuid4().hex}"
    worker.execute(
        f"BEGIN; INSERT INTO {table} (stream_id, seq, sent_seq, score, observed_at, received_at, "
        f"label, late) SELECT {stream.id}, i, i, i % 7, '{stream.now}', '{stream.now}', "
        f"'benign', false FROM generate_series(1, 300) i; PREPARE TRANSACTION '{name}'"
    )
    batch = Batch(stream.name, np.ones(1), np.full(1, NO_TIME), np.zeros(1, bool), None, b"1")
    try:
        with stream.database.write() as connection:
            connection.exec_driver_sql("UPDATE streams SET last_seq = 300")
        for work in (
            stream.wait,
            # It would not find its receipt or its ids, if it were a retry.
            lambda: ingest(stream.database, [batch], lambda: stream.now, StreamLimits(10)),
            lambda: list(add_up(stream.database, stream.id, stream.now)),
            lambda: stream.remove(since=stream.now - timedelta(days=1)),
        ):
            with pytest.raises(UnavailableError, match="worker is recovering"):
                work()
    finally:
        worker.execute(f"COMMIT PREPARED '{name}'")
    assert stream.wait().n == 300
