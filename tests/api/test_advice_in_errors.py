"""An error gives the fix."""

import pytest

from tests.support.problems import refused

S = "/v1/sources/advised"


@pytest.fixture
def engine():
    return "sqlite"


@pytest.mark.parametrize(
    ("route", "body", "advice"),
    [
        (f"PATCH {S}/policy", {"budget": 5}, "For 5%, write 0.05."),
        (f"PATCH {S}/policy", {"budget": 1}, "For 1%, write 0.01."),
        (f"PATCH {S}/policy", {"budget": "0.5 %"}, "For 0.5%, write 0.005."),
        (f"PATCH {S}/policy", {"confidence": 99.9}, "For 99.9%, write 0.999."),
        (f"PATCH {S}/policy", {"min_recall": 90}, "For 90%, write 0.9."),
        (f"PATCH {S}/policy", {"levels": {"block": "0.1%"}}, "For 0.1%, write 0.001."),
        (f"GET {S}/threshold?budget=5", None, "For 5%, write 0.05."),
        ("GET /v1/plan/red-team?rate=5%25", None, "For 5%, write 0.05."),
        ("POST /v1/audits/transfer", {"budget": 2}, "For 2%, write 0.02."),
        (f"PATCH {S}/policy", {"budgte": 0.1}, "The known ones are budget, confidence, "),
        (f"PUT {S}/pin", {"value": 1}, "are threshold, version, expires_at, note."),
        (f"POST {S}/reviews", {"reviews": [{"id": "a", "lable": 1}]}, "ones are id, label."),
        (f"POST {S}/scores", {"score": [1]}, "ones are scores, label, applied_threshold."),
        (f"POST {S}/scores", {"scores": [{"score": 1, "user": "a"}]}, "observed_at, label, group"),
        (f"POST {S}/panels/p/scores", {"scores": [1]}, "ones are requests, label."),
        ("POST /v1/scores", {"batch": []}, "ones are batches."),
        ("PUT /v1/policy/rules", {"rules": [{"policy": {"x": 1}}]}, "ones are budget, "),
        ("PUT /v1/policy/rules", {"panels": {"p": {"x": 1}}}, "ones are detectors, budget."),
        ("GET /v1/sources/my app/threshold", None, "letters, digits, dots, underscores"),
    ],
)
def test_a_refusal_says_what_to_send_instead(server, route, body, advice):
    assert advice in refused(server.http.request(*route.split(" ", 1), json=body))


@pytest.mark.parametrize(
    "body", [{"budget": -5}, {"budget": 500}, {"confidence": 1}, {"window_size": "5%"}]
)
def test_what_cannot_be_a_percentage_is_not_taken_for_one(server, body):
    assert "%" not in refused(server.http.patch(f"{S}/policy", json=body))


def test_a_batch_with_a_misspelt_field_is_told_of_its_address_too(server):
    batch = {"source": "advised", "detecter": "v2", "scores": [1]}
    (problem,) = server.call("POST", "/v1/scores", {"batches": [batch]})["batches"]
    known = problem["detail"].partition("The known ones are ")[2].rstrip(".").split(", ")
    assert {"source", "detector", "scores", "label"} <= set(known)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (None, "No API key was sent"),
        ("Bearer gck_mistyped", "wrong, or has been revoked"),
        ("admin-key-for-tests", "in the form needed"),
        ("Bearer", "in the form needed"),
    ],
)
def test_a_missing_key_is_told_apart_from_a_wrong_one(keyed_server, header, cause):
    with keyed_server.client() as http:
        http.headers.update({"Authorization": header} if header else {})
        for reply in http.get(f"{S}/threshold"), http.post(f"{S}/scores", json={"scores": [1]}):
            assert cause in refused(reply, 401)
