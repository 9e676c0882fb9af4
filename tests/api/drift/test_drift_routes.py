from datetime import datetime

import numpy as np
import pytest

from tests.support.oracle import oracle_threshold
from tests.support.problems import refused
from tests.support.server import eventually
from tests.support.simulate import benign


def kinds(alerts):
    return sorted(alert["kind"] for alert in alerts)


def test_eight_scores_give_no_verdict_and_no_made_up_interval(stream, rng):
    stream.post(benign(rng, 8))
    report = stream.get("/drift")
    assert (report["status"], report["changed_at"]) == ("warming_up", None)
    assert report["p99"]["current"]["high"] is report["p99"]["baseline"]["high"] is None
    assert report["baseline_threshold_fpr"]["rate"] is None


def test_a_stream_with_no_scores_has_an_empty_report(stream):
    stream.set_policy(budget=0.01)
    median = stream.get("/drift")["median"]
    assert median["baseline"] == median["current"] == {"value": None, "low": None, "high": None}
    assert stream.call("POST", "/baseline")["status"] == "warming_up"


def test_an_unknown_stream_is_not_created_by_looking_or_accepting(stream):
    for method, route in [("POST", "/baseline"), ("GET", "/drift")]:
        assert "no source" in refused(stream.request(method, route, json={}), 404)


def test_the_report_compares_the_new_scores_with_the_baseline(stream, rng):
    old, new = benign(rng, 2_000), benign(rng, 1_000, 1.3)
    stream.post(old)
    assert stream.get("/drift")["status"] == "stable"
    stream.post(new)
    report, times = stream.get("/drift"), [row["observed_at"] for row in stream.scores()]
    median = report["median"]
    assert (report["status"], median["drifting"], median["direction"]) == ("drifting", True, "up")
    assert median["baseline"]["value"] == np.quantile(old, 0.5, method="inverted_cdf")
    assert median["current"]["low"] < np.median(new) < median["current"]["high"]
    assert median["ratio"] == median["current"]["value"] / median["baseline"]["value"]
    assert median["difference"] == median["current"]["value"] - median["baseline"]["value"]
    last_old, changed, first_new = map(
        datetime.fromisoformat, (times[0], report["changed_at"], times[-1])
    )
    assert last_old < changed <= first_new
    rate = report["baseline_threshold_fpr"]
    assert rate["low"] < np.mean(new > oracle_threshold(old)) < rate["high"]


def test_negative_scores_have_a_difference_and_no_ratio(stream, rng):
    stream.set_policy(flag="below")
    stream.post(rng.normal(-5, 1, 2_000))
    stream.post(rng.normal(-8, 1, 500))
    median = stream.get("/drift")["median"]
    assert (median["ratio"], median["direction"]) == (None, "down")
    assert median["difference"] == pytest.approx(-3, abs=0.3)


def test_accepting_ends_the_hold_and_moves_the_baseline(settled, rng):
    old = settled.get()["threshold"]
    settled.set_policy(on_drift="tighten")
    held = settled.post_in(500, benign(rng, 1_500, 2))
    assert (held["status"], held["reason"], held["threshold"]) == ("held", "drift", old)
    record = settled.call("POST", "/baseline")
    window = [row["score"] for row in settled.scores(window=True)]
    assert (record["status"], record["n"]) == ("certified", held["n"])
    assert record["threshold"] == oracle_threshold(window) > 3 * old
    assert record == settled.get()
    assert kinds(settled.alerts(state="resolved")) == ["budget_breach", "median_drift", "p99_drift"]
    settled.post(benign(rng, 1_500, 2))
    assert settled.get("/drift")["status"] == "stable"


def test_accepting_with_no_alarm_keeps_the_window(settled):
    before = settled.get()
    assert settled.call("POST", "/baseline") == before


def test_a_saturated_threshold_raises_blind(stream):
    record = stream.post([0.001] * 950 + [1.0] * 50)
    assert "saturated" in record["warnings"]
    assert record["alerts"] == kinds(stream.alerts(state="firing")) == ["blind"]


def test_a_trivial_shift_raises_nothing_however_long_it_lasts(settled, rng):
    settled.post_in(25_000, benign(rng, 100_000) * 1.01)
    assert settled.alerts() == []


def test_a_slow_rise_is_caught_because_the_baseline_does_not_follow(settled, rng):
    for step in range(1, 16):
        record = settled.post(benign(rng, 1_000) * 1.05**step)
    assert "median_drift" in record["alerts"]


def test_lasting_drift_is_one_alert_that_fires_once_and_resolves_once(settled, rng):
    for _ in range(10):
        settled.post(benign(rng, 500, -2))
    (alert,) = [each for each in settled.alerts() if each["kind"] == "median_drift"]
    assert (alert["state"], alert["severity"], alert["direction"]) == ("firing", "warning", "down")
    settled.call("POST", "/baseline")
    settled.post(benign(rng, 1_000, -2))
    (ended,) = [each for each in settled.alerts() if each["kind"] == "median_drift"]
    assert (ended["id"], ended["state"]) == (alert["id"], "resolved")


def test_silence_raises_stale_with_no_request_to_prompt_it(stream):
    stream.post([0.1])
    stream.set_policy(stale_after_seconds=1)
    assert kinds(eventually(stream.alerts)) == ["stale"]
    stream.set_policy(stale_after_seconds=None)
    assert stream.alerts(state="firing") == []
