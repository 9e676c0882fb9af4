import json
import re

import pytest

from guardcal.domain.errors import GuardcalError
from tests.support.simulate import benign


def test_threshold_prints_the_number_in_full_with_its_promise(guardcal, settled, source):
    record = settled.post([0.9, 0.0], label="attack")
    assert guardcal("threshold", source).splitlines() == [
        f"{source}: certified, version {record['version']}",
        record["statement"],
        "Attacks caught: 1 of 2, 50% (9.5% to 91%)",
    ]
    assert json.loads(guardcal("threshold", source, "--json")) == record


def test_a_what_if_and_a_past_threshold_are_not_passed_off_as_served(guardcal, settled, source):
    output = guardcal("threshold", source, "--budget", 0.1)
    assert output.startswith("A what-if, which is not being served")
    assert repr(settled.get(budget=0.1)["threshold"]) in output
    at = settled.get()["computed_at"]
    assert guardcal("threshold", source, "--at", at).startswith(f"What was served at {at}")


def test_status_lists_trouble_first(guardcal, server, source):
    server.stream(source, "a").post(range(500))
    server.stream(source, "b").post([0.1])
    server.stream(source, "[red]c").post([0.001] * 950 + [1.0] * 50)
    summary, _, _, _, *lines, _, rounding = guardcal("status", "--source", source).splitlines()
    assert summary == "3 streams: 1 certified, 1 warming up, 1 needing attention."
    assert rounding.startswith("Thresholds are rounded")
    assert [re.split(r"\s{2,}", line.strip()) for line in lines] == [
        [
            f"{source} ([red]c)",
            "certified",
            "1",
            "1,000",
            "-",
            "blind, tied_at_threshold, saturated",
        ],
        [f"{source} (b)", "warming_up", "-", "1", "-", "-"],
        [f"{source} (a)", "certified", "495", "500", "-", "-"],
    ]


def test_status_sums_up_a_quiet_fleet_and_lists_the_rest(guardcal, server, source):
    for tenant in range(12):
        server.stream(f"{source}:{tenant}").post(range(500 if tenant < 8 else 5))
    pattern = ("--source", f"{source}:*")
    assert guardcal("status", *pattern) == (
        "12 streams: 8 certified, 4 warming up, none needing attention. `--all` lists every one.\n"
    )
    server.stream(f"{source}:3").call("PUT", "/pin", {"threshold": 0.123456789})
    assert re.findall(rf"{source}:(\d+) +(\w+) +(\S+)", guardcal("status", *pattern)) == [
        ("3", "pinned", "0.1235")
    ]
    assert guardcal("status", *pattern, "--all").count(source) == 12
    assert "0.123456789" in guardcal("status", *pattern, "--json")


def test_drift_says_how_far_the_scores_have_moved(guardcal, settled, source, rng):
    assert guardcal("drift", source).startswith(f"{source}: stable\n")
    settled.post(benign(rng, 1_000, 1.3))
    output, report = guardcal("drift", source), settled.get("/drift")
    assert output.startswith(f"{source}: drifting since about 20")
    assert re.search(rf"median .* {report['median']['ratio']:.3g} +up", output)
    assert f"flags: {report['baseline_threshold_fpr']['count']} of" in output
    assert json.loads(guardcal("drift", source, "--json")) == report


def test_drift_gives_no_verdict_on_a_handful_of_scores(guardcal, stream, source, rng):
    stream.post(benign(rng, 8))
    assert re.search(r"p99 .* to unknown\) .* too soon to say", guardcal("drift", source))


def test_alerts_shows_what_is_firing_and_on_request_what_was(guardcal, stream, source):
    stream.post([0.001] * 950 + [1.0] * 50)
    (alert,) = stream.alerts()
    output = guardcal("alerts", "--source", source)
    assert output.startswith("CRITICAL blind, from 20")
    assert f"{alert['summary']}\n  {alert['url']}" in output
    stream.call("PUT", "/pin", {"threshold": 0.5})
    assert guardcal("alerts", "--source", source) == "No alerts are firing.\n"
    assert guardcal("alerts", "--source", source, "--all").startswith("resolved blind")


@pytest.mark.parametrize("command", ["status", "alerts"])
def test_a_misspelt_name_is_not_reported_as_all_clear(guardcal, stream, source, command):
    stream.post([0.1])
    with pytest.raises(GuardcalError, match=f"No stream has source '{source}x'"):
        guardcal(command, "--source", f"{source}x")
    with pytest.raises(GuardcalError, match="and detector 'v2'"):
        guardcal(command, "--source", source, "--detector", "v2")


def test_a_failure_is_one_line_on_stderr_and_a_status_of_1(server, source):
    server.stream(source, "v2").post([0.1])
    result = server.cli("threshold", source)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == f"Error: Source {source} has no detector 'default'. It has: 'v2'.\n"


def test_a_rate_over_budget_needs_attention_without_an_alert(guardcal, settled, source, rng):
    def on_the_dashboard():
        query = {"q": source, "show": "attention"}
        return f"/streams/{source}" in settled.server.http.get("/", params=query).text

    assert "none needing attention" in guardcal("status", "--source", source)
    assert not on_the_dashboard()
    settled.post(benign(rng, 1_000, 2))
    record = settled.call("POST", "/baseline")
    assert (record["status"], record["alerts"], record["warnings"]) == ("certified", [], [])
    output = guardcal("status", "--source", source)
    assert output.startswith("1 stream: 1 needing attention.")
    assert "over the 2% budget" in output
    assert on_the_dashboard()


def test_ties_alone_need_no_attention(guardcal, stream, source, rng):
    assert stream.post(rng.random(3_000).round(2))["warnings"] == ["tied_at_threshold"]
    assert "none needing attention" in guardcal("status", "--source", source)


def test_a_pattern_of_detectors_is_explained(guardcal):
    with pytest.raises(GuardcalError, match="--detector takes one name, not a pattern"):
        guardcal("status", "--detector", "injection@*")
