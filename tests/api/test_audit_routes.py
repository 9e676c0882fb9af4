from dataclasses import asdict

import pytest

from guardcal.domain.analysis.audits.rules import RulesQuestion, audit_rules
from guardcal.domain.analysis.audits.samples import pool
from guardcal.domain.analysis.audits.transfer import TransferQuestion, audit_transfer
from tests.support import injections


@pytest.fixture
def detector(source):
    """Audits span sources, so each test keeps to a detector of its own."""
    return f"detector-{source}"


def audit(server, kind, detector, **body):
    return server.call("POST", f"/v1/audits/{kind}", {"detector": detector, **body})


def refusal(client, kind, **body):
    reply = client.post(f"/v1/audits/{kind}", json=body)
    return reply.status_code, reply.json()["detail"]


def test_stored_scores_give_the_same_audits_as_the_file(server, source, detector):
    name, streams = "prompt-guard-2-22m", {}
    for row in injections.rows():
        if row["detector"] == name:
            score = {"score": float(row["score"]), "label": row["label"]}
            group = {"group": row["group"]} if row["group"] else {}
            streams.setdefault(row["source"], []).append(score | group)
    for suite, scores in streams.items():
        server.stream(f"{source}-{suite}", detector).post(scores)
    samples = {f"{source}-{suite}": s for suite, s in injections.samples()[name].items()}

    transfer = audit(server, "transfer", detector, budget=0.02, rule="percentile")
    assert asdict(audit_transfer(samples, TransferQuestion(), "above")).items() <= transfer.items()
    assert (transfer["worst_fpr"]["count"], transfer["worst_fpr"]["total"]) == (13, 20)

    rules = audit(server, "rules", detector, strict=0, loose=4, margin=0.03)
    expected = audit_rules(pool(samples.values()), RulesQuestion(), "above")
    assert (rules["attack_groups"], rules["decision"]) == (27, expected.decision)
    assert rules["total_sd"] == pytest.approx(expected.total_sd)


def test_audits_follow_flag_below_and_refuse_a_mixture(server, source, detector):
    a, b = (server.stream(f"{source}-{name}", detector) for name in "ab")
    a.set_policy(flag="below")
    a.post([5, 6, 7])
    b.post([4, 8])
    b.post([1, 2, 9], label="attack")
    status, detail = refusal(server.http, "transfer", detector=detector)
    assert (status, a.source in detail, b.source in detail) == (409, True, True)

    b.set_policy(flag="below")
    worst = audit(server, "transfer", detector)["folds"][0]
    assert (worst["threshold"], worst["fpr"]["count"], worst["recall"]["count"]) == (5, 1, 2)
    rules = audit(server, "rules", detector, loose=1)
    assert (rules["strict"]["threshold"], rules["loose"]["threshold"]) == (4, 5)


def test_newest_leaves_older_scores_out_and_says_so(server, source, detector):
    long, short = (server.stream(f"{source}-{name}", detector) for name in ("long", "short"))
    long.post([9000] * 200)
    long.post(range(2500))
    short.post([1])
    found = audit(server, "transfer", detector, newest=2500)
    assert [(s["benign"], s["truncated"]) for s in found["sources"]] == [(2500, True), (1, False)]
    assert {fold["source"]: fold["threshold"] for fold in found["folds"]}[short.source] == 2449


def test_a_key_audits_only_as_admin_and_only_its_own_sources(shared_server, source, detector):
    server = shared_server("sqlite", admin_key="admin-key-for-tests")
    for name in ("acme:a", "acme:b", "other"):
        server.stream(f"{source}-{name}", detector).post([1, 2, 3])
    tenant = server.new_key(["admin"], [f"{source}-acme:*"])["key"]
    with server.client(tenant) as client:
        reply = client.post("/v1/audits/transfer", json={"detector": detector})
        assert (reply.json()["pooled"]["fpr"]["total"], "-other" in reply.text) == (6, False)
        assert refusal(client, "rules", detector=detector, sources=[f"{source}-other"])[0] == 404
    for key, status in ((None, 401), (server.new_key()["key"], 403)):
        with server.client(key) as client:
            assert refusal(client, "transfer", detector=detector)[0] == status
            assert refusal(client, "rules", detector=detector)[0] == status


@pytest.mark.parametrize(
    ("kind", "body", "status", "cause"),
    [
        ("transfer", {}, 422, "found 1"),
        ("transfer", {"detector": "unheard-of"}, 404, "unheard-of"),
        ("transfer", {"sources": ["typo"]}, 404, "typo"),
        ("transfer", {"budget": "0.02"}, 422, "budget"),
        ("transfer", {"rules": "certified"}, 422, "rules: is not a known field"),
        ("rules", {}, 422, "labelled attack"),
        ("rules", {"loose": True}, 422, "loose"),
        ("rules", {"strict": 9}, 422, "more than strict"),
        ("rules", {"loose": 10}, 422, "found 10"),
    ],
)
def test_an_audit_that_cannot_run_says_why(
    shared_server, source, detector, kind, body, status, cause
):
    server = shared_server("sqlite")
    server.stream(source, detector).post(range(10))
    found = refusal(server.http, kind, **{"detector": detector} | body)
    assert found[0] == status
    assert cause in found[1]
