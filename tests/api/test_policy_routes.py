import pytest

from tests.support.oracle import oracle_threshold
from tests.support.problems import refused
from tests.support.server import eventually


def test_a_stream_inherits_from_its_detector_and_that_from_the_service(start_server, database_url):
    server = start_server(database_url)
    plain, tuned, own = (server.stream(*name) for name in ("ax", "by", "cy"))
    for stream in (plain, tuned, own):
        stream.post(range(1, 501))
    own.set_policy(budget=0.2)
    server.call("PATCH", "/v1/policy", {"budget": 0.05, "confidence": 0.99})
    server.call("PATCH", "/v1/policy", {"budget": 0.1}, detector="y")

    def served():
        return [stream.get()["threshold"] for stream in (plain, tuned, own)]

    def expected(*budgets):
        return [oracle_threshold(range(1, 501), budget, 0.99) for budget in budgets]

    eventually(lambda: served() == expected(0.05, 0.1, 0.2))
    policy = own.get("/policy")
    assert (policy["confidence"], policy["overrides"]) == (0.99, {"budget": 0.2})
    assert own.call("DELETE", "/policy")["budget"] == 0.1
    server.call("DELETE", "/v1/policy", detector="y")
    eventually(lambda: served() == expected(0.05, 0.05, 0.05))


def test_the_defaults(stream):
    stream.post([0.5])
    policy = stream.get("/policy")
    assert set(policy.pop("origins").values()) == {"default"}
    assert policy == {
        "budget": 0.02,
        "confidence": 0.95,
        "window_size": 10_000,
        "max_age_seconds": 2_592_000,
        "flag": "above",
        "on_drift": "follow",
        "min_recall": None,
        "loosest_threshold": None,
        "stale_after_seconds": 259_200,
        "strictest_threshold": None,
        "set_aside_groups": True,
        "time_of_day": True,
        "mode": "enforce",
        "borrow_from": None,
        "sibling_by": "key",
        "levels": {},
        "overrides": {},
    }


def test_a_change_recalibrates_before_the_reply(stream):
    before = stream.post(range(1, 501))
    stream.set_policy(budget=0.05)
    after = stream.get()
    assert after["threshold"] == oracle_threshold(range(1, 501), 0.05)
    assert after["version"] == before["version"] + 1


def test_a_larger_window_takes_back_stored_scores(stream):
    stream.set_policy(window_size=200)
    assert stream.post(range(1, 501))["n"] == 200
    stream.set_policy(window_size=1000)
    assert stream.get()["threshold"] == 496


def test_null_is_an_override_and_other_overrides_stay(stream):
    stream.set_policy(budget=0.1)
    assert stream.set_policy(max_age_seconds=None)["overrides"] == {
        "budget": 0.1,
        "max_age_seconds": None,
    }


def test_a_window_that_can_never_certify_is_refused_with_the_size_needed(stream):
    reply = stream.request("PATCH", "/policy", json={"window_size": 148})
    assert "at least 149" in refused(reply)
    refused(stream.request("GET", "/policy"), 404)


def test_a_detectors_policy_cannot_strand_a_stream_that_inherits_it(server, source):
    stream = server.stream(source, source)
    stream.set_policy(window_size=200)
    reply = server.http.patch("/v1/policy", params={"detector": source}, json={"budget": 0.01})
    assert f"stream {source} ({source}): window_size must be at least 299" in refused(reply)
    assert stream.get("/policy")["budget"] == 0.02


@pytest.mark.parametrize(
    "change",
    [
        '"budget": 0',
        '"budget": 2',
        '"budget": null',
        '"budget": NaN',
        '"budget": "0.1"',
        '"confidence": 1',
        '"window_size": 1000001',
        '"window_size": true',
        '"flag": "up"',
        '"loosest_threshold": 1e999',
        '"max_age_seconds": 0',
        '"budgett": 0.1',
        '"mode": "off"',
        '"borrow_from": "free/*"',
        '"time_of_day": "yes"',
    ],
)
def test_a_bad_change_is_named(shared_server, source, change):
    stream, headers = shared_server("sqlite").stream(source), {"Content-Type": "application/json"}
    reply = stream.request("PATCH", "/policy", content=f"{{{change}}}", headers=headers)
    assert refused(reply).startswith(change.split('"')[1] + ": ")
