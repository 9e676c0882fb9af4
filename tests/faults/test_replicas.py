"""Three replicas on one Postgres, one of which keeps being killed."""

import json
import signal
from collections import defaultdict
from contextlib import ExitStack, closing

import psycopg
import pytest

from guardcal.domain.errors import UnavailableError
from guardcal.domain.names import StreamName
from guardcal.domain.stream_limits import StreamLimits
from guardcal.runtime import clock
from guardcal.storage import streams
from guardcal.storage.db import database as database_module
from guardcal.storage.db.database import Database
from guardcal.storage.db.migrate import migrate
from tests.support import incidents
from tests.support.load import Writers, replicas, sql, stored
from tests.support.neighbours import begin, head, locked
from tests.support.oracle import oracle_threshold
from tests.support.pgbouncer import pooled
from tests.support.receiver import Receiver
from tests.support.server import eventually

SOURCES = ["a", "b", "c"]
STALLING = {
    "COPY": b"COPY scores FROM STDIN",
    "a large reply": b"SELECT repeat('x', 1000000) FROM generate_series(1, 1000)",
}


@pytest.mark.timeout(400)
@pytest.mark.parametrize(("setup", "kills"), [("plain", 3), ("workers", 2), ("pgbouncer", 2)])
def test_killing_a_replica_loses_nothing_and_repeats_nothing(new_database, setup, kills):
    url = new_database("postgres")
    with ExitStack() as stack:
        receiver = stack.enter_context(Receiver())
        through = stack.enter_context(pooled(url)) if setup == "pgbouncer" else url
        arguments = ["--workers", "2"] if setup == "workers" else []
        settings = {"publish_seconds": 0.2, "webhook_timeout_seconds": 2, **receiver.settings}
        servers = stack.enter_context(replicas(3, through, *arguments, **settings))
        victim = servers[0]
        with Writers(servers, SOURCES) as writers:
            for kill in range(kills):
                writers.wait_for(20)
                incidents.blind(victim.stream(f"blind-{kill}"))
                victim.kill()
                victim.start()
            writers.wait_for(20)

        assert writers.outcomes["broken"]
        for source in SOURCES:
            scores = stored(url, source)
            assert sorted(scores) == sorted(writers.acknowledged[source])
            eventually(lambda s=source, x=scores: _all_serve(servers, s, x), 60)
        eventually(lambda: not sql(url, "SELECT 1 FROM deliveries"), 60)
        _check_one_id_per_alert(servers[1], receiver, kills)
        assert not any("Traceback" in server.log for server in servers)


def _all_serve(servers, source, scores):
    replies = [server.stream(source).request("GET", "/threshold") for server in servers]
    if len({(reply.content, reply.headers["etag"]) for reply in replies}) > 1:
        return False
    window = scores[-10_000:]
    record = replies[0].json()
    return (record["n"], record["threshold"]) == (len(window), oracle_threshold(window))


def _check_one_id_per_alert(server, receiver, kills):
    alerts = server.call("GET", "/v1/alerts")["alerts"]
    blind = sorted(alert["source"] for alert in alerts if alert["kind"] == "blind")
    assert blind == [f"blind-{kill}" for kill in range(kills)]
    ids = defaultdict(set)
    for request in receiver.received:
        alert = request.json["data"]
        ids[alert["id"], alert["state"]].add(request.headers["webhook-id"])
    assert {alert["id"] for alert in alerts} == {id for id, state in ids if state == "firing"}
    assert all(len(each) == 1 for each in ids.values())


@pytest.mark.parametrize("during", ["a pause", "COPY", "a large reply"])
def test_a_replica_frozen_in_a_transaction_gives_up_its_streams(postgres, monkeypatch, during):
    monkeypatch.setattr(database_module, "ABANDONED_SECONDS", 1)
    url, name = postgres.new_database(), StreamName("a")
    with (
        pooled(url) as through,
        closing(Database(through)) as frozen,
        closing(Database(through)) as other,
        psycopg.connect(url, application_name="someone's own") as bystander,
        bystander.cursor() as cursor,
    ):
        migrate(frozen)
        with frozen.write() as connection:
            streams.ensure(connection, name, clock.now(), StreamLimits(10))
        stuck = ExitStack()
        streams.lock(connection := stuck.enter_context(frozen.write()), [name])
        if during in STALLING:
            connection.connection.driver_connection.pgconn.send_query(STALLING[during])

        def taken_over():
            other.tend()
            return sql(url, "SELECT 1 FROM streams FOR UPDATE SKIP LOCKED")

        with cursor.copy("COPY deleted_streams FROM STDIN") as copy:
            assert not taken_over()
            eventually(taken_over)
            copy.write_row([99])
        with pytest.raises(UnavailableError):
            stuck.close()


def test_a_process_stopped_in_the_middle_of_a_copy_holds_up_the_others_only_briefly(postgres):
    url, lost = postgres.new_database(), json.dumps({"scores": [0.9] * 5_000}).encode()
    copying = (
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() "
        "AND query LIKE 'COPY scores%' AND state = 'active' AND wait_event = '{}'"
    )
    with replicas(2, url) as (frozen, other):
        other.stream("a").post([0.1])
        with locked(frozen, "LOCK TABLE scores IN SHARE MODE"):
            post = begin(frozen, None, "POST", "/v1/sources/a/scores", lost)
            eventually(lambda: sql(url, copying.format("relation")))
            frozen.process.send_signal(signal.SIGSTOP)
        eventually(lambda: sql(url, copying.format("ClientRead")))
        assert other.stream("a").post([0.2])["n"] == 2
        frozen.process.send_signal(signal.SIGCONT)
        with post:
            assert head(post)[0] == 503
        eventually(lambda: frozen.stream("a").get()["n"] == 2)
        assert stored(url, "a") == [0.1, 0.2]
