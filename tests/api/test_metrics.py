from datetime import datetime

import pytest

from tests.support.incidents import blind, drift
from tests.support.needs import ROOT
from tests.support.scrape import REQUESTS, SCORES, Scrape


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
    scrape.assert_promtool_passes()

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
    scrape.assert_promtool_passes()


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
    rows = (ROOT / "docs" / "metrics.md").read_text().splitlines()
    assert served == {row.split("`")[1] for row in rows if row.startswith("| `guardcal_")}
