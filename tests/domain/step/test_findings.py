import re
import shlex
from datetime import datetime, timedelta

import numpy as np
import pytest

from guardcal.domain.names import StreamName
from guardcal.domain.policy import Pin
from guardcal.text.advice import command
from guardcal.text.numbers import number
from tests.support.simulate import Simulated, benign
from tests.support.stories import FLOOD, episodes, finding, run, settled, summary


def test_a_breach_of_the_budget_fires_once_and_resolves_once(rng):
    stream = settled(rng)
    stream.pin = Pin(0.01)
    records = run(stream, rng, 3_000)
    alert = finding(stream, "budget_breach")
    assert alert.severity == "critical"
    assert "against a budget of 2%" in summary(stream, "budget_breach")
    assert "`guardcal pin simulated --clear`" in summary(stream, "budget_breach")
    stream.pin = None
    records += run(stream, rng, 8_000, size=100)
    assert episodes(records, "budget_breach") == [False, True, False]


def test_an_expired_pin_ends_the_breach_that_it_caused(rng):
    stream = settled(rng)
    stream.pin = Pin(0.01, stream.now + timedelta(hours=1))
    assert run(stream, rng, 1_000)[-1].alerts == ("budget_breach",)
    assert stream.wait(hours=1).alerts == ()


def test_a_saturated_threshold_is_blind_until_the_window_moves_on(rng):
    stream = Simulated(window_size=1_000)
    records = [stream.post([0.001] * 950 + [1.0] * 50)]
    assert "saturated" in records[0].warnings
    assert finding(stream, "blind").severity == "critical"
    records += [stream.post([0.001] * 99 + [0.5]) for _ in range(12)]
    assert episodes(records, "blind") == [True, False]


def test_scores_beyond_one_are_not_probabilities_and_do_not_saturate():
    assert Simulated().post([-3.0] * 950 + [1.0] * 50).alerts == ()


def test_silence_is_stale_until_a_live_benign_score_arrives(rng):
    stream = settled(rng, stale_after_seconds=3_600)
    assert stream.state.due_at == stream.now + timedelta(hours=1)
    assert stream.wait(seconds=3_598).alerts == ()
    assert stream.wait().alerts == ("stale",)
    assert (stream.record.status, finding(stream, "stale").severity) == ("certified", "warning")
    assert stream.post([0.9], attack=True).alerts == ("stale",)
    assert stream.post([0.001], age=timedelta(days=1)).alerts == ("stale",)
    assert stream.post([0.001]).alerts == ()


def test_a_drift_summary_says_what_moved_how_far_what_is_served_and_what_to_do(rng):
    stream = settled(rng)
    record = run(stream, rng, 1_000, 1.3)[-1]
    median = stream.state.published.summary.median
    assert 3 < median.ratio < 4.5
    assert summary(stream, "median_drift").startswith(
        f"simulated: the benign median rose after 2026-01-01 00:00 UTC, from "
        f"{number(median.baseline.value)} to {number(median.current.value)} "
        f"({median.ratio:.3g} times as much). Serving {number(record.threshold)}, certified on "
        f"{record.n} scores. If the traffic is normal now, run `guardcal accept simulated`."
    )


def test_a_summary_says_when_the_traffic_is_back_to_normal(rng):
    stream = settled(rng)
    run(stream, rng, 1_000, FLOOD)
    run(stream, rng, 2_000)
    words = summary(stream, "median_drift")
    assert "has looked normal again since 2026-01-01" in words
    assert "resolves at 2026-01-02" in words


def test_a_summary_does_not_say_that_a_tied_median_rose_to_itself(rng):
    stream = Simulated()
    for share in (0.1, 0.1, 0.1, 0.4):
        stream.post(rng.random(1_000) < share)
    assert "the share of scores above its baseline of 0" in summary(stream, "median_drift")


def advised_period(stream, kind):
    ends = dict(re.findall(r"--(since|until)=(\S+)", summary(stream, kind)))
    return [ends.get(end) and datetime.fromisoformat(ends[end]) for end in ("since", "until")]


@pytest.mark.parametrize("kind", ["median_drift", "p99_drift"])
@pytest.mark.parametrize("size", [50, 500, 2_000])
def test_the_advised_removal_covers_the_flood_and_no_request_around_it(rng, size, kind):
    stream = settled(rng)
    last_good = stream.now
    flood = run(stream, rng, 2_000, FLOOD, size)
    since, until = advised_period(stream, kind)
    assert last_good < since <= flood[0].computed_at
    assert until is None

    last_bad = stream.now
    run(stream, rng, 2_000, 0, size)
    assert advised_period(stream, kind)[0] == since
    assert last_bad < advised_period(stream, kind)[1] <= last_bad + timedelta(seconds=1)


def test_the_advised_removal_spares_an_earlier_drift_that_is_still_open(rng):
    stream = settled(rng)
    run(stream, rng, 3_000, 1.5)
    last_good = stream.now
    run(stream, rng, 500, FLOOD)
    assert last_good < advised_period(stream, "median_drift")[0] <= last_good + timedelta(seconds=1)


def test_a_command_keeps_any_detector_as_one_word():
    detector = "-x 'a' \"b\" $HOME; é"
    line = command("pin", StreamName("chat", detector), "--clear")
    assert shlex.split(line) == ["guardcal", "pin", "chat", f"--detector={detector}", "--clear"]


def test_an_advised_removal_never_reaches_the_other_detectors():
    assert command("remove", StreamName("chat")) == "guardcal remove chat --detector=default"


def test_eight_scores_give_no_verdict_and_no_p99_interval(rng):
    stream = Simulated()
    stream.post(benign(rng, 8))
    summary = stream.state.published.summary
    assert (summary.status, summary.p99.current.high) == ("warming_up", None)
    assert np.isfinite(summary.median.current.value)
