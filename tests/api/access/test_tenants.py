"""Two tenants on one service: neither can see or change what is the other's."""

import re
import uuid
from dataclasses import dataclass

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.server import Server
from tests.support.tenants import ask

SATURATED = [0.001] * 280 + [1.0] * 20
"""These raise a `blind` alert at once."""


@dataclass
class Tenants:
    server: Server
    tag: str
    key: str
    ours: list
    theirs: list

    def ask(self, method, path, body=None, **query):
        return ask(self.server, self.key, method, path, body, **query)

    def count(self, source):
        return len(self.server.stream(source, self.tag).scores())


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def tenants(request, shared_server):
    """The key is an admin's, for two patterns. Every stream has the detector `tag`."""
    server = shared_server(request.param, admin_key="admin-key-for-tests")
    tag = f"t{uuid.uuid4().hex[:8]}"
    ours = [f"{tag}.exact", f"{tag}_a:chat", f"{tag}_a:mail"]
    # What LIKE, a regular expression or a bare prefix would let through.
    theirs = [f"{tag}_A:chat", f"{tag}xa:chat", f"x{tag}_a:chat", f"{tag}xexact", f"{tag}.exact2"]
    for source in ours + theirs:
        stream = server.stream(source, tag)
        stream.set_policy(budget=0.03)
        stream.post(np.random.default_rng(0).permutation(SATURATED))
        stream.post([1.0] * 5, label="attack")
    key = server.new_key(["admin"], [f"{tag}_a:*", f"{tag}.exact"], name=tag)["key"]
    return Tenants(server, tag, key, ours, theirs)


@pytest.mark.parametrize("noun", ["thresholds", "sources", "alerts", "events"])
def test_a_list_holds_the_keys_own_sources_on_every_page(tenants, noun):
    everyone = tenants.server.call("GET", f"/v1/{noun}", detector=tenants.tag)[noun]
    assert {item["source"] for item in everyone} == {*tenants.ours, *tenants.theirs}
    seen, cursor = [], {}
    while True:
        page = tenants.ask("GET", f"/v1/{noun}", limit=2, **cursor).json()
        seen += page[noun]
        if not page["next_cursor"]:
            break
        cursor = {"cursor": page["next_cursor"]}
    assert {item["source"] for item in seen} == set(tenants.ours)
    assert tenants.ask("GET", f"/v1/{noun}", source=tenants.theirs[0]).json()[noun] == []


def test_metrics_hold_the_keys_own_series_and_no_totals(tenants):
    families = text_string_to_metric_families(tenants.ask("GET", "/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    assert {s.labels["source"] for s in samples if "source" in s.labels} == set(tenants.ours)
    assert "guardcal_alert_firing" in {s.name for s in samples}
    assert {s.name for s in samples if "source" not in s.labels} == {"guardcal_database_up"}


def test_pages_show_the_keys_own_sources_and_nothing_without_a_key(tenants):
    def page(path, key=tenants.key):
        return tenants.server.http.get(path, auth=("", key))

    def named(reply):
        words = set(re.findall(r"[\w.:]+", reply.text))
        return [source for source in tenants.ours + tenants.theirs if source in words]

    ours, theirs = (
        f"/streams/{s[0]}?detector={tenants.tag}" for s in (tenants.ours, tenants.theirs)
    )
    assert named(page("/")) == named(page(f"/?q={tenants.tag}")) == tenants.ours
    assert (page(ours).status_code, page(theirs).status_code) == (200, 403)
    assert set(named(page(ours))) <= set(tenants.ours)
    writer = tenants.server.new_key(["write"])["key"]
    for path in "/", ours:
        assert (page(path, "").status_code, page(path, writer).status_code) == (401, 403)


@pytest.mark.parametrize("detector", ["the right one", "another"])
def test_a_refusal_does_not_show_whether_a_source_exists_or_its_detectors(tenants, detector):
    detector = tenants.tag if detector == "the right one" else detector

    def refusals(source):
        context = {"context": {"targetingKey": source}}
        replies = [
            tenants.ask("GET", f"/v1/sources/{source}/threshold", detector=detector),
            tenants.ask("POST", f"/ofrep/v1/evaluate/flags/{detector}", context),
            tenants.ask("POST", "/ofrep/v1/evaluate/flags", context),
            tenants.ask("POST", "/v1/scores/remove", {"source": source, "group": "g"}),
            tenants.ask("POST", "/v1/audits/rules", {"sources": [source], "detector": detector}),
        ]
        return [(r.status_code, r.json()["detail"].replace(source, "S")) for r in replies]

    for source in tenants.theirs:
        assert refusals(source) == refusals("never-posted")
    assert [status for status, _ in refusals("never-posted")] == [403, 403, 403, 403, 404]


def test_a_known_etag_gets_no_304_for_anothers_threshold(tenants):
    stream = tenants.server.stream(tenants.theirs[0], tenants.tag)
    headers = {"Authorization": f"Bearer {tenants.key}", "If-None-Match": "*"}
    assert stream.request("GET", "/threshold", headers=headers).status_code == 403


@pytest.mark.parametrize("audit", ["transfer", "rules"])
def test_an_audit_of_everything_reads_the_keys_own_sources(tenants, audit):
    reply = tenants.ask("POST", f"/v1/audits/{audit}", {"detector": tenants.tag})
    assert [read["source"] for read in reply.json()["sources"]] == tenants.ours


def test_a_removal_across_all_sources_stops_at_the_keys_own(tenants):
    everyone = tenants.ours + tenants.theirs
    for source in everyone:
        tenants.server.stream(source, tenants.tag).post([0.001], group=tenants.tag)
    before = {source: tenants.count(source) for source in everyone}
    for dry_run in True, False:
        reply = tenants.ask("POST", "/v1/scores/remove", {"group": tenants.tag, "dry_run": dry_run})
        assert reply.json()["removed"] == len(tenants.ours)
    assert [source for source in everyone if tenants.count(source) < before[source]] == tenants.ours


def test_one_tenants_ids_and_idempotency_keys_cannot_swallow_anothers_scores(tenants):
    for source in tenants.ours[0], tenants.theirs[0]:
        reply = tenants.server.stream(source, tenants.tag).request(
            "POST",
            "/scores",
            json={"scores": [{"score": 0.001, "id": "same"}]},
            headers={"Idempotency-Key": "same"},
        )
        assert reply.json() == {"accepted": 1, "duplicates": 0, "late": 0}
        assert "Idempotent-Replayed" not in reply.headers
