"""The events are what happened, and figures that mislead say so."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.support.server import eventually


def events_of(stream):
    return stream.server.call("GET", "/v1/events", source=stream.source)["events"][::-1]


def test_a_change_that_does_nothing_is_not_logged(stream):
    rng = np.random.default_rng(0)
    stream.post_in(1_100, rng.normal(0, 1, 2_200))
    stream.call("POST", "/baseline")
    stream.call("DELETE", "/pin")
    stream.call("DELETE", "/policy")
    assert events_of(stream) == []

    stream.post(rng.normal(2, 1, 600))
    for _ in range(2):
        stream.call("POST", "/baseline", note="a new market")
        stream.call("PUT", "/pin", {"threshold": 4})
        stream.set_policy(budget=0.03)
    for _ in range(2):
        stream.call("DELETE", "/pin", note="over")
    accept, _, _, unpin = events = events_of(stream)
    assert [event["kind"] for event in events] == ["accept", "pin", "policy", "unpin"]
    assert unpin["detail"] == {"threshold": 4, "note": "over"}
    told = accept["detail"]
    assert (told["resolved"], told["note"]) == (["median_drift", "p99_drift"], "a new market")
    assert (told["before"]["median"], told["after"]["median"]) == pytest.approx((0, 2), abs=0.2)


def test_a_pins_expiry_is_logged_once_under_its_own_time(stream):
    stream.post(range(1, 501))
    soon = datetime.now(UTC) + timedelta(seconds=1)
    stream.call("PUT", "/pin", {"threshold": 7, "expires_at": soon.isoformat()})
    eventually(lambda: stream.get()["status"] == "certified")
    stream.post([1])
    stream.call("DELETE", "/pin")
    _, expiry = events_of(stream)
    assert (expiry["kind"], expiry["actor"]) == ("pin_expired", "guardcal")
    assert datetime.fromisoformat(expiry["at"]) == soon


@pytest.mark.parametrize(
    ("pin", "attacks", "flagged", "warnings"),
    [
        (300, [], 200, ["pin_over_budget"]),
        (495, [], 5, []),
        (600, [], 0, ["pin_flags_nothing"]),
        (600, [700], 0, []),
        (495, [400], 5, ["pin_flags_nothing"]),
    ],
)
def test_a_pin_says_what_it_would_flag(shared_server, source, pin, attacks, flagged, warnings):
    stream = shared_server("sqlite").stream(source)
    stream.post(range(1, 501))
    if attacks:
        stream.post(attacks, label="attack")
    record = stream.call("PUT", "/pin", {"threshold": pin})
    would = record["pin"]["would_flag"]
    assert (would["count"], would["total"], record["warnings"]) == (flagged, 500, warnings)
