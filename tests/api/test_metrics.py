import subprocess
from contextlib import closing, contextmanager
from datetime import datetime

import httpx
import psycopg
import pytest
import sqlalchemy as sa

from guardcal.storage.database import Database
from tests.support.incidents import blind, drift
from tests.support.needs import ROOT, program
from tests.support.scrape import Scrape
from tests.support.server import Server, eventually

REQUESTS = "http_request_duration_seconds_count"
SCORES = "/v1/sources/{source}/scores"


def assert_promtool_passes(scrape):
    command = [program("promtool"), "check", "metrics"]
    done = subprocess.run(command, input=scrape.text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr


def test_a_streams_metrics_agree_with_the_api(server, stream):
    record = drift(stream)
    scrape, moved = Scrape(server.http), stream.get("/drift")
    measured = stream.get("/interval")["measured_fpr"]
    (listed,) = server.call("GET", "/v1/sources", source=stream.source)["sources"]
    expected = {
        "threshold": record["threshold"],
        "budget_ratio": 0.02,
        "window_scores": record["n"],
        "benign_median": moved["median"]["current"]["value"],
        "benign_p99": moved["p99"]["current"]["value"],
        "baseline_median": moved["median"]["baseline"]["value"],
        "baseline_p99": moved["p99"]["baseline"]["value"],
        "measured_scores": measured["total"],
        "measured_flags": measured["count"],
        "last_score_timestamp_seconds": datetime.fromisoformat(listed["last_score_at"]).timestamp(),
    }
    assert all(expected.values())
    assert {name: scrape.value(name, source=stream.source) for name in expected} == expected
    statuses = scrape.find("threshold_status", source=stream.source)
    assert [s.labels["status"] for s in statuses if s.value] == [record["status"]]
    firing = scrape.find("alert_firing", source=stream.source)
    assert {(s.labels["kind"], s.labels["severity"]) for s in firing} == {
        (alert["kind"], alert["severity"]) for alert in stream.alerts(state="firing")
    }
    assert_promtool_passes(scrape)

    stream.call("DELETE", "")
    assert stream.source not in Scrape(server.http).text


def test_a_stream_that_is_warming_up_has_no_threshold_rather_than_zero(server, stream):
    stream.post([0.1] * 8)
    scrape = Scrape(server.http)
    assert scrape.value("threshold_status", source=stream.source, status="warming_up") == 1
    assert scrape.value("threshold", source=stream.source) is None


@pytest.mark.parametrize("engine", ["sqlite"])
def test_thresholds_of_any_size_are_exact(server, stream):
    stream.post([0.1])
    for threshold in (5e-324, 0.10000000149011612, 0, 1e7, 12345678901.25, -1e15, 1.7e308):
        stream.call("PUT", "/pin", {"threshold": threshold})
        assert Scrape(server.http).value("threshold", source=stream.source) == threshold


def test_detector_names_stay_label_text(server, source):
    detectors = ['a"} 1 # x', 'b",kind="stale', "c\\", "d\\n", "{{ .Value }}", " 模型 🙂 "]
    for detector in detectors:
        blind(server.stream(source, detector))
    scrape = Scrape(server.http)
    for name in ("threshold", "alert_firing"):
        assert {s.labels["detector"] for s in scrape.find(name, source=source)} == set(detectors)
    assert_promtool_passes(scrape)


@pytest.mark.parametrize("engine", ["sqlite"])
def test_callers_cannot_add_request_series(server, stream):
    stream.post([0.1])
    stream.get()
    server.http.get(f"/nowhere/{stream.source}")
    server.http.get(f"/docs/assets/{stream.source}")
    server.http.request("PROPFIND", stream.path + "/scores")
    scrape = Scrape(server.http)
    assert scrape.value(REQUESTS, method="POST", route=SCORES, status="200")
    assert scrape.value(REQUESTS, route="/v1/sources/{source}/threshold", status="200")
    assert scrape.value(REQUESTS, method="GET", route="other", status="404")
    assert scrape.find(REQUESTS, method="other")
    assert not [s for s in scrape.find(REQUESTS) if stream.source in s.labels["route"]]


def test_a_key_sees_only_its_own_sources(keyed_server, source):
    for name in (f"{source}:own", f"{source}-other"):
        blind(keyed_server.stream(name))

    def client(**limits):
        return keyed_server.client(keyed_server.new_key(**limits)["key"])

    scrape = Scrape(client(scopes=["read"], sources=[f"{source}:*"]))
    assert scrape.sources("threshold") == scrape.sources("alert_firing") == {f"{source}:own"}
    others = [s.name for s in scrape.samples if s.labels.get("source") != f"{source}:own"]
    assert others == ["guardcal_database_up"]
    assert Scrape(client(scopes=["read"])).value("streams") >= 2
    assert client(scopes=["write"]).get("/metrics").status_code == 403
    assert keyed_server.client().get("/metrics").status_code == 401


@pytest.mark.parametrize("engine", ["sqlite"])
def test_the_docs_list_every_metric_and_no_other(server, stream):
    stream.post([0.1])
    served = {
        family.name + ("_total" if family.type == "counter" else "")
        for family in Scrape(server.http).families
        if family.name.startswith("guardcal_")
    }
    rows = (ROOT / "docs" / "alerts.md").read_text().splitlines()
    assert served == {row.split("`")[1] for row in rows if row.startswith("| `guardcal_")}


@pytest.fixture(scope="module")
def two_workers(new_database):
    with Server(new_database("postgres"), "--workers", "2", max_metric_streams=3) as server:
        eventually(lambda: server.log.count("Application startup complete") == 2, 90)
        yield server


@pytest.fixture
def own(two_workers):
    """A server on Postgres, with no streams, that a test may break."""
    yield two_workers
    for listed in two_workers.call("GET", "/v1/sources")["sources"]:
        two_workers.stream(listed["source"]).call("DELETE", "")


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
    assert_promtool_passes(Scrape(own.http))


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


def test_without_the_database_the_scrape_says_so_and_still_counts_requests(own, postgres):
    blind(own.stream("chat"))
    name = own.database_url.rpartition("/")[2]
    with psycopg.connect(postgres.url(), autocommit=True) as admin:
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
    assert_promtool_passes(scrape)
