import json
import re

import pytest

from guardcal.domain.errors import GuardcalError
from guardcal.domain.policy import Policy
from tests.support.simulate import benign


def test_accept_says_what_it_resolved(guardcal, settled, source, rng):
    assert guardcal("accept", source).startswith("There was no drift to accept.\n")
    settled.post(benign(rng, 1_000, 3))
    assert guardcal("accept", source).startswith(
        "Accepted, which resolves median_drift, p99_drift."
    )
    assert settled.get("/drift")["status"] == "stable"


def test_accept_takes_a_pattern_and_leaves_calm_streams_alone(guardcal, server, source, rng):
    names = [(f"{source}:a", "v1"), (f"{source}:b", "v2"), (f"{source}-other", "v1")]
    shifted = [server.stream(*name) for name in names]
    for stream in shifted:
        stream.post(benign(rng, 3_000))
        stream.post(benign(rng, 1_000, 3))
    server.stream(f"{source}:calm").post(benign(rng, 500))
    assert guardcal("alerts", "--source", f"{source}:*").count("median_drift, from") == 2
    output = guardcal("accept", f"{source}:*")
    assert f"{source}:b (v2): accepted, which resolves median_drift, p99_drift." in output
    assert output.endswith("Accepted 2 of 3 matching streams.\n")
    assert [stream.get("/drift")["status"] for stream in shifted] == [
        "stable",
        "stable",
        "drifting",
    ]


def test_pins_are_cleared_by_pattern(guardcal, server, source):
    names = [(f"{source}:a", "v1"), (f"{source}:a", "v2"), (f"{source}-other", "v1")]
    pinned = [server.stream(*name) for name in names]
    for stream in pinned:
        stream.post(range(1, 501))
        stream.call("PUT", "/pin", {"threshold": 0.5})
    assert guardcal("pin", f"{source}:*", "--clear", "--detector", "v1").splitlines() == [
        f"{source}:a (v1): pin cleared. Now certified, serving 496.0.",
        "Cleared 1 pin among 1 matching stream.",
    ]
    assert guardcal("pin", f"{source}:*", "--clear").endswith("1 pin among 2 matching streams.\n")
    assert [stream.get()["status"] for stream in pinned] == ["certified", "certified", "pinned"]


def test_policy_has_a_flag_for_every_field(guardcal, stream, source):
    usage = guardcal("policy", "--help")
    assert [f for f in vars(Policy()) if f"--{f.replace('_', '-')}"[:12] not in usage] == []
    guardcal("policy", source, "--mode", "shadow", "--borrow-from", "7*", "--time-of-day", "false")
    expected = {"mode": "shadow", "borrow_from": "7*", "time_of_day": False}
    assert stream.get("/policy")["overrides"] == expected
    assert (
        json.loads(guardcal("policy", source, "--borrow-from", "null", "--json"))["borrow_from"]
        is None
    )


def test_a_pin_is_shown_with_its_end_its_note_and_what_lies_beneath(guardcal, stream, source):
    version = stream.post(range(1, 501))["version"]
    options = ("--expires-at", "2999-01-01T01:00:00+01:00", "--note", "launch\x1b[2J")
    output = guardcal("pin", source, "--threshold", -0.5, *options)
    assert "Flag scores above -0.5" in output
    assert "until 2999-01-01 00:00:00 UTC. Without it, 496 would be served." in output
    assert "Note: launch\\x1b[2J" in output
    assert "above 496.0: a person pinned" in guardcal("pin", source, "--version", version)
    assert guardcal("pin", source, "--clear").startswith(f"{source}: certified")


def test_policy_changes_a_stream_and_says_whose_it_shows(guardcal, stream, source):
    changes = ("--budget", 0.05, "--window-size", "1e5", "--max-age-seconds", "null")
    output = guardcal("policy", source, *changes, "--flag", "below", "--loosest-threshold", -2)
    assert output.startswith(f"The policy of stream {source}:")
    assert re.search(r"budget +0.05 +set here\s+confidence +0.95 +inherited", output)
    assert stream.get("/policy")["overrides"] == {
        "budget": 0.05,
        "window_size": 100_000,
        "max_age_seconds": None,
        "flag": "below",
        "loosest_threshold": -2,
    }
    assert json.loads(guardcal("policy", source, "--reset", "--json"))["overrides"] == {}


def test_policy_with_no_source_is_the_detectors_or_the_services(guardcal, server, source):
    assert "which its streams inherit" in guardcal("policy", "--detector", source, "--budget", 0.1)
    assert server.stream(source, source).post([0.1])["budget"] == 0.1
    assert guardcal("policy").startswith("The policy of the service")


def test_remove_says_how_many_and_from_where(guardcal, server, source):
    for detector in ("a", "b"):
        scores = [0.1, {"score": 0.2, "id": "x"}, {"score": 0.3, "group": source}]
        server.stream(source, detector).post(scores)
    assert guardcal("remove", source, "--id", "x", "--id", "y", "--dry-run") == (
        f"Would remove 2 scores of any detector from {source}. Nothing has changed.\n"
    )
    assert guardcal("remove", source, "--id", "x", "--detector", "a") == (
        f"Removed 1 score of detector a from {source}.\n"
    )
    assert "Removed 2 scores" in guardcal("remove", "--all-sources", "--group", source)
    assert [server.stream(source, detector).get()["n"] for detector in ("a", "b")] == [1, 2]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pin S", "Give one of --threshold, --version and --clear"),
        ("pin S --threshold nan", "--threshold must be a finite number"),
        ("pin S --clear --expires-at 2999-01-01T00:00Z", "not with --clear"),
        ("pin S --threshold 1 --expires-at 2999-01-01T00:00", "needs a UTC offset"),
        ("pin S --version 99", "has no version 99"),
        ("policy S --budget 2%", "--budget takes a plain number.*not '2%'"),
        ("policy S --min-recall inf", "--min-recall takes a plain number"),
        ("policy S --window-size 10", "at least 149"),
        ("policy S --flag up", "'above' or 'below'"),
        ("policy .. --budget 0.5", "start with a letter or digit"),
        ("policy S --reset --budget 0.1", "not both"),
        ("remove S", "Say which scores"),
        ("remove --group g", "Give a source or --all-sources"),
        ("remove S --since yesterday", "must be a time such as"),
        ("remove Sx --group g", "No stream has source"),
        ("policy --detector tox@* --budget 0.1", "Patterns go in rules"),
        ("policy S* --budget 0.1", "guardcal apply"),
        ("pin S* --threshold 1", "only with --clear"),
        ("accept Sx*", "No stream has source"),
        ("accept Sx", "There is no source"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(guardcal, stream, source, line, cause):
    before = stream.post([0.1], group="g")
    with pytest.raises(GuardcalError, match=cause):
        guardcal(*line.replace("S", source).split())
    assert stream.get() == before
