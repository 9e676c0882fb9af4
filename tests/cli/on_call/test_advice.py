"""The commands in an alert's summary work as pasted."""

import re
import subprocess

import pytest

from tests.support.server import eventually
from tests.support.simulate import benign
from tests.support.stories import FLOOD


@pytest.fixture
def stream(server, source):
    return server.stream(source, '-org/model\'s "v2" $HOME; é')


def advised(stream, kind, verb):
    """The words that a real shell makes of the command, after `guardcal`."""
    alert = next(alert for alert in stream.alerts(state="firing") if alert["kind"] == kind)
    (line,) = re.findall(rf"`guardcal ({verb} [^`]+)`", alert["summary"])
    shell = ["sh", "-c", f"printf '%s\\n' {line}"]
    return subprocess.check_output(shell, text=True).splitlines()


@pytest.mark.parametrize("flood_has_ended", [False, True])
def test_the_removal_takes_the_flood_and_nothing_else(
    guardcal, server, source, rng, flood_has_ended
):
    stream, sibling = server.stream(source), server.stream(source, "sibling")
    before = stream.post_in(1_000, benign(rng, 3_000))
    stream.post_in(400, benign(rng, 1_200, FLOOD))
    sibling.post([0.1])
    if flood_has_ended:
        stream.post(benign(rng, 500))
    words = advised(stream, "median_drift", "remove")
    assert guardcal(*words).startswith("Would remove 1,200 scores")
    guardcal(*(word for word in words if word != "--dry-run"))
    assert (stream.get()["n"], stream.get()["alerts"]) == (before["n"] + 500 * flood_has_ended, [])
    assert sibling.get()["n"] == 1


def test_accepting_ends_the_hold(guardcal, settled, rng):
    settled.set_policy(on_drift="tighten")
    assert settled.post(benign(rng, 1_000, 2))["status"] == "held"
    assert guardcal(*advised(settled, "p99_drift", "remove")).startswith("Would remove 1,000")
    guardcal(*advised(settled, "budget_breach", "accept"))
    assert settled.get()["status"] == "certified"


def test_a_pin_restores_sight_and_can_be_cleared_when_it_breaks_the_budget(guardcal, stream):
    scores = [0.001] * 900 + [1.0] * 100
    stream.post(scores)
    guardcal(*advised(stream, "blind", "pin"))
    assert stream.post(scores)["alerts"] == ["budget_breach"]
    guardcal(*advised(stream, "budget_breach", "pin"))
    assert stream.get()["status"] == "certified"


def test_expected_silence_can_be_allowed(guardcal, stream):
    stream.set_policy(stale_after_seconds=1)
    eventually(stream.alerts)
    guardcal(*advised(stream, "stale", "policy"))
    assert stream.get()["alerts"] == []
