"""Metrics and webhooks from one server with two workers, in health and in trouble."""

from contextlib import closing, contextmanager

import httpx
import psycopg
import pytest
import sqlalchemy as sa
import standardwebhooks

from guardcal.storage.db.database import Database
from tests.support.incidents import blind, drift, traffic
from tests.support.receiver import SECRET, Receiver
from tests.support.scrape import REQUESTS, SCORES, Scrape
from tests.support.server import Server, eventually


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture(scope="module")
def two_workers(new_database, receiver):
    settings = {"max_metric_streams": 3, **receiver.settings}
    with Server(new_database("postgres"), "--workers", "2", **settings) as server:
        eventually(lambda: server.log.count("Application startup complete") == 2, 90)
        yield server


@pytest.fixture
def own(two_workers):
    """A server on Postgres, with no streams, that a test may break."""
    yield two_workers
    for listed in two_workers.call("GET", "/v1/sources")["sources"]:
        two_workers.stream(listed["source"], listed["detector"]).call("DELETE", "")


def any_worker(server):
    """A new connection for each request, so that they spread over the workers."""
    return httpx.Client(base_url=server.url, headers={"connection": "close"}, timeout=60)


@contextmanager
def locked(server, statement):
    with psycopg.connect(server.database_url) as connection:
        connection.execute(statement)
        yield


def alter_state(server, source, column, text):
    where = "stream_id = (SELECT id FROM streams WHERE source = :source)"
    update = sa.text(f"UPDATE stream_state SET {column} = :text WHERE {where}")
    with closing(Database(server.database_url)) as database, database.write() as connection:
        connection.execute(update, {"source": source, "text": text})


def test_lasting_drift_sends_one_firing_and_one_resolving_notification(own, receiver, source):
    stream = own.stream(source, 'guard "v2"/模型')
    drift(stream)
    stream.post_in(500, traffic(6_000, shift=2, seed=2))
    stream.call("POST", "/baseline")
    stream.post_in(500, traffic(3_000, shift=2, seed=3))
    eventually(lambda: Scrape(own.http).value("webhooks_pending") == 0, 60)

    verifier = standardwebhooks.Webhook(SECRET)
    bodies = [verifier.verify(each.body, each.headers) for each in receiver.received]
    bodies = [body for body in bodies if body["data"]["source"] == source]
    alerts = stream.alerts()
    kinds = [alert["kind"] for alert in alerts]
    assert kinds.count("median_drift") == kinds.count("p99_drift") == 1
    assert len(bodies) == 2 * len(alerts)
    for alert in alerts:
        firing, resolved = (body for body in bodies if body["data"]["id"] == alert["id"])
        assert (firing["type"], firing["timestamp"]) == ("alert.firing", alert["started_at"])
        assert firing["data"]["state"] == "firing"
        assert resolved == {
            "type": "alert.resolved",
            "timestamp": alert["resolved_at"],
            "data": {key: alert[key] for key in alert.keys() - {"facts", "actions"}},
        }


def test_every_worker_reports_the_sum_of_all(own):
    def counts(http):
        scrape = Scrape(http)
        posts = scrape.value(REQUESTS, method="POST", route=SCORES, status="200") or 0
        return posts, *(scrape.value(f"scores_{n}_total") for n in ("accepted", "duplicate"))

    with any_worker(own) as http:
        posts, accepted, duplicates = counts(http)
        body = {"scores": [0.1, 0.2, {"score": 0.3, "id": "same"}]}
        for n in [*range(40), 0]:
            http.post("/v1/sources/chat/scores", json=body, headers={"idempotency-key": f"k{n}"})
        assert {counts(http) for _ in range(10)} == {(posts + 41, accepted + 81, duplicates + 39)}
    Scrape(own.http).assert_promtool_passes()


def test_new_sources_neither_add_series_nor_displace_old_ones_nor_hide_alerts(own):
    for name in ("x", "y", "z"):
        own.stream(name).post([0.1])
    for name in ("a", "b", "c", "d", "e"):
        blind(own.stream(name))
    scrape = Scrape(own.http)
    described = (s for s in scrape.samples if s.name != "guardcal_alert_firing")
    assert {s.labels["source"] for s in described if "source" in s.labels} == {"x", "y", "z"}
    assert scrape.sources("alert_firing") == {"a", "b", "c", "d", "e"}
    assert scrape.value("streams") == 8


def test_one_unreadable_record_hides_nothing_else(own):
    blind(own.stream("odd"))
    blind(own.stream("sound"))
    alter_state(own, "odd", "summary", '{"from": "a later release"}')
    scrape = Scrape(own.http)
    own.stream("odd").call("DELETE", "")
    assert scrape.sources("threshold") == {"sound"}
    assert scrape.sources("alert_firing") == {"odd", "sound"}


def test_a_stall_shows_as_lag_that_ends_with_it(own):
    def behind():
        scrape = Scrape(own.http)
        return [scrape.value(f"recalibration_{n}") for n in ("backlog_scores", "lag_seconds")]

    stream = own.stream("chat")
    stream.post([0.1] * 200)
    assert behind() == [0, 0]
    with locked(own, "SELECT FROM stream_state FOR NO KEY UPDATE"):
        stream.call("POST", "/scores", {"scores": [0.1] * 7})
        eventually(lambda: behind()[1] > 0.5)
        assert behind()[0] == 7
    eventually(lambda: behind() == [0, 0], 30)


def test_a_failing_stream_is_counted_and_is_not_taken_for_a_stall(own):
    stream = own.stream("chat")
    stream.post([0.1] * 200)
    alter_state(own, "chat", "overrides", "not JSON")
    stream.post([0.1] * 7)
    scrape = Scrape(own.http)
    assert scrape.value("failing_streams") == 1
    assert scrape.value("recalibration_backlog_scores") == 7
    eventually(lambda: Scrape(own.http).value("recalibration_lag_seconds") == 0)
    alter_state(own, "chat", "overrides", "{}")
    stream.post([0.1])
    assert Scrape(own.http).value("failing_streams") == 0


def test_a_database_that_hangs_does_not_hang_the_scrape(own):
    blind(own.stream("chat"))
    with locked(own, "LOCK TABLE deliveries"):
        scrape = Scrape(own.http)
    assert scrape.value("database_up") == 0
    assert not scrape.find("threshold")


def test_without_the_database_the_scrape_says_so_and_still_counts_requests(own, external):
    if external:
        pytest.skip("it would shut everyone else out of the database that was given")
    blind(own.stream("chat"))
    server, _, name = own.database_url.rpartition("/")
    with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        ending = "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE datname = %s"
        admin.execute(ending, [name])
        refused = own.stream("chat").request("POST", "/scores", json={"scores": [0.1]})
        scrape = Scrape(own.http)
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    with any_worker(own) as http:
        clients = [own.http, *[http] * 15]
        eventually(lambda: all(Scrape(c).sources("alert_firing") == {"chat"} for c in clients), 60)

    assert refused.status_code == 503
    assert scrape.value("database_up") == 0
    assert scrape.value(REQUESTS, method="POST", status="503") == 1
    scrape.assert_promtool_passes()
