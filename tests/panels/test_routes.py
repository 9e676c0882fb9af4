"""Panels on a real server."""

import csv

import pytest

from tests.support.panels import RemotePanel, correlated, eliminated
from tests.support.server import eventually

WEIGHTS = {"injection@v2": 2, "pii": 1, "toxicity@v1": 1}


@pytest.fixture
def panel(server, source):
    return RemotePanel(server, source, WEIGHTS)


def window_of(panel):
    return [row["scores"] for row in panel.scores(window=True)]


def test_the_thresholds_equal_the_plain_method_on_the_exported_window(panel, rng):
    panel.set_policy(window_size=1_500)
    for _ in range(4):
        posted = panel.post(correlated(rng, 500, 3).round(1))
    assert posted == panel.record()
    assert (posted["status"], posted["n"], posted["threshold"]) == ("certified", 1_500, None)
    assert posted["thresholds"] == eliminated(window_of(panel), WEIGHTS, 0.02)
    rows = list(
        csv.DictReader(panel.request("GET", "/scores", params={"format": "csv"}).iter_lines())
    )
    assert ("score" in rows[0], "members_flagging" in rows[0]) == (False, True)
    assert [float(row["scores.pii"]) for row in rows] == [
        s["scores"]["pii"] for s in panel.scores()
    ]


def test_new_weights_apply_to_the_stored_requests(server, panel, rng):
    first = panel.post(correlated(rng, 1_000, 3))
    weights = WEIGHTS | {"pii": 5}
    server.call("PUT", panel.definition, {"detectors": weights, "budget": 0.05})
    eventually(lambda: panel.record()["version"] > first["version"])
    assert panel.record()["thresholds"] == eliminated(window_of(panel), weights, 0.05)


def test_a_member_takes_its_flag_from_its_own_policy(server, panel, rng):
    rows = correlated(rng, 1_000, 3)
    panel.post(rows)
    server.stream(panel.source, "pii").set_policy(flag="below")
    eventually(lambda: panel.record()["flags"]["pii"] == "below")
    mirrored = [row | {"pii": -row["pii"]} for row in window_of(panel)]
    expected = eliminated(mirrored, WEIGHTS, 0.02)
    assert panel.record()["thresholds"] == expected | {"pii": -expected["pii"]}
    panel.post([[0, -9, 0], [0, 9, 0]])
    assert [row["scores"]["pii"] for row in panel.scores(flagged=True)] == [-9]


def test_it_is_measured_reported_and_scraped_like_a_stream(server, panel, rng):
    thresholds = panel.post(correlated(rng, 1_000, 3))["thresholds"]
    rows = correlated(rng, 500, 3)
    panel.post(rows)
    record = panel.post(correlated(rng, 30, 3) + 9, label="attack")
    flagged = int((rows > list(thresholds.values())).any(axis=1).sum())
    interval = panel.get("/interval")
    (report,) = server.call("GET", "/v1/report", source=panel.source)["streams"]
    for rate in interval["measured_fpr"], report["measured_fpr"]:
        assert (rate["count"], rate["total"]) == (flagged, 500)
    assert interval["median"]["value"] is report["days"][-1]["median"] is None
    assert record["recall"]["count"] == 30
    assert panel.get("/history")["thresholds"][-1]["thresholds"] == thresholds
    assert set(panel.get("/drift")["members"]) == set(WEIGHTS)
    labels = f'{{detector="{panel.detector}",member="pii",source="{panel.source}"}}'
    series = f"guardcal_member_threshold{labels} {record['thresholds']['pii']!r}"
    assert series in server.http.get("/metrics").text.splitlines()


def test_it_stays_out_of_the_listings_that_earlier_clients_read(server, panel, rng):
    record, only = panel.post(correlated(rng, 400, 3)), {"source": panel.source}
    assert server.call("GET", "/v1/thresholds", **only)["thresholds"] == []
    assert server.call("GET", "/v1/sources", **only)["sources"] == []
    context = {"context": {"targetingKey": panel.source}}
    assert server.call("POST", "/ofrep/v1/evaluate/flags", context)["flags"] == []
    assert server.call("GET", "/v1/panel-thresholds", **only)["thresholds"] == [record]
    assert panel.detector in server.cli("status", "--source", panel.source).stdout


def test_an_unchanged_record_answers_304_and_a_retry_counts_once(server, panel, rng):
    body, key = {"requests": panel.requests(correlated(rng, 400, 3))}, {"Idempotency-Key": "k"}
    first, again = panel.send(body, headers=key), panel.send(body, headers=key)
    assert again.headers["Idempotent-Replayed"] == "true"
    assert first.json()["threshold"]["n"] == again.json()["threshold"]["n"] == 400
    url = f"{panel.own_path}/threshold"
    etag = server.http.get(url).headers["ETag"]
    assert server.http.get(url, headers={"If-None-Match": etag}).status_code == 304


def test_a_stuck_member_is_one_alert_and_the_hold_outlives_a_restart(
    start_server, database_url, rng
):
    server = start_server(database_url)
    panel = RemotePanel(server, "chat", WEIGHTS)
    before, outage = panel.post(correlated(rng, 2_000, 3)), correlated(rng, 300, 3)
    outage[:, 1] = 0
    panel.post(outage[:200])
    server.kill()
    server.start()
    held = panel.post(outage[200:])
    assert (held["reason"], held["thresholds"]) == ("constant_scores", before["thresholds"])
    (alert,) = panel.alerts()
    assert (alert["kind"], alert["facts"]["members"]) == ("stuck", ["pii"])
    assert "for member pii" in alert["summary"]
    back = panel.post(correlated(rng, 300, 3))
    assert back["status"] == "certified"
    assert all(row["pii"] != 0 for row in window_of(panel))
    assert back["thresholds"] == eliminated(window_of(panel), WEIGHTS, 0.02)
    assert "Rebuilding" not in server.log


def test_removal_reaches_its_requests(server, panel, rng):
    before, ids = panel.post(correlated(rng, 1_000, 3)), list("abcdefghij")
    assert panel.post(correlated(rng, 10, 3) + 9, id=ids)["thresholds"] != before["thresholds"]
    removal = {"source": panel.source, "ids": ids}
    assert server.call("POST", "/v1/scores/remove", removal)["removed"] == 10
    assert panel.record()["thresholds"] == before["thresholds"]


GOOD = dict.fromkeys(WEIGHTS, 0.5)


@pytest.mark.parametrize(
    ("scores", "said"),
    [
        ({"injection@v2": 1, "pii": 1}, "requests[1].scores: lacks 'toxicity@v1'"),
        (GOOD | {"tone": 1}, "requests[1].scores: 'tone' is not a member"),
        ({"injection@v2": 1, "pii": 1, "tone": 1}, "requests[1].scores: 'tone' is not a member"),
        (GOOD | {"pii": None}, "requests[1].scores.pii"),
        (GOOD | {"pii": "0.5"}, "requests[1].scores.pii"),
        ({}, "requests[1].scores"),
    ],
)
def test_a_bad_request_is_named_and_nothing_is_stored(panel, scores, said):
    panel.post([[0, 0, 0]])
    reply = panel.send({"requests": [{"scores": GOOD}, {"scores": scores}]})
    assert reply.status_code == 422
    assert said in reply.json()["detail"]
    assert len(panel.scores()) == 1


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ({"detectors": WEIGHTS | {"pii": 0}}, 422, "detectors.pii"),
        ({"detectors": {}}, 422, "detectors"),
        ({"detectors": {f"d{n}": 1 for n in range(33)}}, 422, "32"),
        ({"detectors": WEIGHTS, "budget": 0.0005}, 422, "window_size must be at least 12590"),
        ({"detectors": WEIGHTS | {"tone": 1}}, 409, "members must stay"),
    ],
)
def test_a_bad_definition_changes_nothing(server, panel, body, status, said):
    panel.post([[0, 0, 0]])
    reply = server.http.put(panel.definition, json=body)
    assert reply.status_code == status
    assert said in reply.json()["detail"]
    kept = {"name": panel.source, "detectors": WEIGHTS, "budget": 0.02}
    assert server.call("GET", panel.definition) == kept
    assert len(panel.scores()) == 1


def test_what_makes_no_sense_for_a_panel_is_refused(server, panel):
    shared = {"detector": f"panel:{panel.source}"}
    panel.post([[0, 0, 0]])
    refusals = [
        panel.request("PUT", "/pin", json={"threshold": 1}),
        panel.request("POST", "/scores", json={"scores": [1]}),
        panel.request("GET", "/threshold", params={"budget": 0.1}),
        panel.request("PATCH", "/policy", json={"window_size": 200}),
        server.http.post(f"{panel.own_path}x/scores", json={"requests": [{"scores": GOOD}]}),
        server.http.put("/v1/attacks", params=shared, json={"scores": [1]}),
        panel.request("PATCH", "/policy", json={"levels": {"block": 0.001}}),
        server.http.patch("/v1/policy", params=shared, json={"borrow_from": "*"}),
    ]
    assert [reply.status_code for reply in refusals] == [409, 409, 422, 422, 404, 409, 422, 422]


def test_a_refused_first_post_leaves_no_stream(server, panel):
    assert panel.send({"requests": [{"scores": {"tone": 1}}]}).status_code == 422
    assert panel.request("POST", "/scores", json={"scores": [1]}).status_code == 409
    assert panel.request("GET", "/policy").status_code == 404
    sent = [
        {"source": panel.source, "panel": panel.source, "requests": [{"scores": scores}]}
        for scores in ({"tone": 1}, GOOD)
    ]
    bad, good = server.call("POST", "/v1/scores", {"batches": sent})["batches"]
    assert (bad["status"], good["accepted"]) == (422, 1)


def test_members_can_change_until_the_first_request(server, panel, rng):
    panel.set_policy(on_drift="tighten")
    mended = RemotePanel(server, panel.source, {"pii": 1, "tone": 1})
    assert mended.post(correlated(rng, 500, 2))["thresholds"].keys() == {"pii", "tone"}
    assert mended.get("/policy")["on_drift"] == "tighten"


def test_deleting_it_frees_the_name(server, panel, source):
    panel.post([[0, 0, 0]])
    assert server.http.delete(panel.definition).status_code == 204
    assert server.http.get(f"{panel.own_path}/threshold").status_code == 404
    assert RemotePanel(server, source, {"other": 1}).post([[0.5]])["n"] == 1


def test_one_post_takes_panels_beside_streams(server, panel):
    to = {"source": panel.source, "panel": panel.source}
    batches = [
        to | {"requests": [{"scores": GOOD}]},
        to | {"requests": [{"scores": {"pii": 1}}]},
        {"source": panel.source, "scores": [0.5]},
    ]
    answers = server.call("POST", "/v1/scores", {"batches": batches})["batches"]
    assert [each.get("accepted", each.get("status")) for each in answers] == [1, 422, 1]


def test_a_fleet_file_sets_rules_and_panels_together_or_not_at_all(
    start_server, new_database, tmp_path
):
    server, file = start_server(new_database("sqlite")), tmp_path / "fleet.yaml"

    def apply(size, *flags, panels="\n  input:\n    detectors: {a: 2, b: 1}\n    budget: 0.0002"):
        rule = f'{{detector: "panel:input", policy: {{window_size: {size}}}}}'
        file.write_text(f"rules:\n  - {rule}\npanels: {panels}\n")
        return server.cli("apply", str(file), *flags, check=False)

    assert "line 4: panels.input" in apply(15_000).stderr
    assert server.call("GET", "/v1/policy/rules") == {"rules": []}
    assert apply(30_000, "--check").returncode == 1
    assert "+ panel input: {a: 2, b: 1}, budget 0.0002" in apply(30_000).stdout
    assert apply(30_000, "--check").returncode == 0
    assert len(server.call("GET", "/v1/events")["events"]) == 1
    fleet = server.call("GET", "/v1/policy/rules")
    assert not server.call("PUT", "/v1/policy/rules", fleet)["changed"]
    server.call(
        "POST", "/v1/sources/s/panels/input/scores", {"requests": [{"scores": {"a": 1, "b": 2}}]}
    )
    assert "holds the requests of 1 source" in apply(30_000, panels="{}").stderr
