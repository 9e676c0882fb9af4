from datetime import UTC, datetime, timedelta

import pytest

from tests.support.problems import refused
from tests.support.server import eventually


def test_a_pin_is_served_with_no_promise_while_calibration_goes_on(stream):
    stream.post(range(1, 501))
    pinned = stream.call("PUT", "/pin", {"threshold": 0.5, "note": "launch"})
    assert (pinned["status"], pinned["threshold"], pinned["certified_fpr"]) == ("pinned", 0.5, None)
    record = stream.post([1000])
    assert (record["threshold"], record["pin"]["calibrated_threshold"]) == (0.5, 497)
    assert stream.get("/interval")["measured_fpr"]["count"] == 1
    freed = stream.call("DELETE", "/pin")
    assert (freed["status"], freed["threshold"], freed["pin"]) == ("certified", 497, None)


def test_rolling_back_serves_an_earlier_version(stream):
    first = stream.post(range(1, 501))
    stream.post([1000])
    record = stream.call("PUT", "/pin", {"version": first["version"]})
    assert (record["threshold"], record["version"]) == (496, first["version"] + 2)


def test_a_version_with_no_threshold_cannot_be_rolled_back_to(stream):
    version = stream.post([0.5])["version"]
    assert "no threshold" in refused(stream.request("PUT", "/pin", json={"version": version}), 409)
    assert "99" in refused(stream.request("PUT", "/pin", json={"version": 99}), 404)


def test_a_pin_expires_by_itself(stream):
    stream.post(range(1, 501))
    soon = datetime.now(UTC) + timedelta(seconds=2)
    assert stream.call("PUT", "/pin", {"threshold": 7, "expires_at": soon.isoformat()})["pin"]
    eventually(lambda: stream.get()["threshold"] == 496)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "either threshold or version"),
        ({"threshold": 1, "version": 1}, "not both"),
        ({"threshold": True}, "finite number"),
        ({"threshold": 1, "expires_at": "2001-01-01T00:00:00Z"}, "in the future"),
        ({"threshold": 1, "note": "\0"}, "NUL"),
    ],
)
def test_a_bad_pin_changes_nothing(stream, body, cause):
    before = stream.post([0.5])
    assert cause in refused(stream.request("PUT", "/pin", json=body))
    assert stream.get() == before


def test_no_change_of_flag_can_turn_a_pin_around(server, source):
    stream = server.stream(source, source)
    stream.post(range(1, 501))
    pinned, below = stream.call("PUT", "/pin", {"threshold": 490}), {"flag": "below"}
    for path in (f"{stream.path}/policy", "/v1/policy"):
        reply = server.http.patch(path, params={"detector": source}, json=below)
        assert "Delete the pin first" in refused(reply, 409)
    assert (stream.get(), stream.get("/policy")["flag"]) == (pinned, "above")
    stream.call("DELETE", "/pin")
    assert stream.set_policy(**below)["flag"] == "below"
