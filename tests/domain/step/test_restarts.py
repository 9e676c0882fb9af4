import numpy as np
import pytest

from guardcal.domain.policy import Pin
from tests.support.oracle import oracle_threshold
from tests.support.simulate import Simulated, benign
from tests.support.stories import FLOOD, episodes, finding, run, run_censored, settled


@pytest.mark.parametrize(("shift", "direction"), [(1.3, "up"), (-2.3, "down")])
def test_drift_holds_the_old_threshold_then_certifies_on_later_scores_only(rng, shift, direction):
    stream = settled(rng)
    old, scores = stream.record.threshold, benign(rng, 400, shift)
    records = [stream.post(scores[:25])] * 25 + [stream.post([score]) for score in scores[25:]]
    alarm = next(place for place, record in enumerate(records) if record.alerts)
    held, certified = records[alarm : alarm + 149], records[alarm + 149 :]
    assert {(r.status, r.reason, r.certified_fpr) for r in held} == {("held", "drift", None)}
    assert {record.threshold for record in held} == {old}
    assert [record.n for record in held] == list(range(149))
    assert {record.status for record in certified} == {"certified"}
    assert records[-1].threshold == oracle_threshold(scores[alarm + 1 :])
    alert = finding(stream, "median_drift")
    assert (alert.severity, alert.direction) == ("warning", direction)


def test_thresholds_that_a_flood_lifted_before_the_alarm_are_not_held(rng):
    stream = settled(rng)
    old = stream.record.threshold
    records = run(stream, rng, 150, FLOOD, size=25)
    assert records[0].threshold > old
    assert (records[-1].status, records[-1].threshold) == ("held", old)


def test_every_later_change_restarts_the_window_and_the_alert_stays_open(rng):
    stream, records = settled(rng), []
    for shift in (1.5, 4, 0):
        records += run(stream, rng, 1_500, shift)
        fresh = benign(rng, 100_000, shift)
        assert records[-1].status == "certified"
        assert 1_000 < records[-1].n < 1_500
        assert 0.002 < np.mean(fresh > records[-1].threshold) < 0.025
    assert episodes(records, "median_drift") == [False, True]


def test_drift_resolves_a_day_after_the_return_to_normal_and_not_by_being_followed(rng):
    stream = settled(rng)
    run(stream, rng, 1_000, 2)
    assert "median_drift" in stream.wait(days=2).alerts
    run(stream, rng, 3_000)
    assert stream.wait(hours=23).alerts == ("median_drift", "p99_drift")
    assert stream.wait(hours=1).alerts == ()
    assert stream.state.published.summary.status == "stable"


def test_a_falling_p99_alone_alerts_and_keeps_the_window(rng):
    stream = settled(rng, window_size=100_000)
    stream.pin = Pin(0.9)  # or the missing tail would look like a censored feed
    for _ in range(20):
        record = stream.post(np.minimum(benign(rng, 500), 0.015))
    assert (record.alerts, record.n) == (("p99_drift",), 13_000)
    assert finding(stream, "p99_drift").direction == "down"


def test_tighten_holds_through_a_flood_however_it_grows(rng):
    stream = settled(rng, on_drift="tighten")
    old = stream.record.threshold
    records = run(stream, rng, 1_000, 3) + run(stream, rng, 1_000, FLOOD)
    records.append(stream.wait(days=2))
    alerting = [record for record in records if "median_drift" in record.alerts]
    assert {(r.status, r.reason, r.threshold) for r in alerting} == {("held", "drift", old)}
    assert len(stream.state.decisions.restarts) == 2
    assert finding(stream, "median_drift").severity == "critical"


def test_tighten_follows_a_stricter_threshold(rng):
    stream = settled(rng, on_drift="tighten")
    old = stream.record.threshold
    record = run(stream, rng, 1_000, -2.3)[-1]
    assert record.status == "certified"
    assert record.threshold < old / 2
    assert finding(stream, "median_drift").severity == "warning"


def test_tighten_lets_go_when_the_alerts_resolve_and_they_stay_critical_until_then(rng):
    stream = settled(rng, on_drift="tighten")
    old = stream.record.threshold
    run(stream, rng, 1_000, FLOOD)
    records = run(stream, rng, 3_000)
    assert max(record.threshold for record in records) <= old
    assert finding(stream, "median_drift").severity == "critical"
    record = stream.wait(days=1)
    assert (record.status, stream.state.decisions.ceiling) == ("certified", None)
    assert not {"median_drift", "p99_drift"} & set(record.alerts)


@pytest.mark.parametrize("on_drift", ["tighten", "follow"])
def test_a_flood_in_the_tail_alone_leaves_the_window_when_its_alert_resolves(rng, on_drift):
    stream = settled(rng, on_drift=on_drift)
    for _ in range(10):
        stream.post(np.concatenate([benign(rng, 480), benign(rng, 20, FLOOD)]))
    assert "p99_drift" in run(stream, rng, 4_000, size=500)[-1].alerts
    record = stream.wait(days=1)
    assert "p99_drift" not in record.alerts
    assert (record.status, record.threshold < 0.1) == ("certified", True)
    assert 500 <= record.n <= 4_000


def test_a_censored_feed_holds_the_threshold_from_before_the_ratchet(rng):
    stream = Simulated()
    honest = [record.threshold for record in run(stream, rng, 3_000, size=500)]
    records = run_censored(stream, rng, 10_000)
    held = [record for record in records if record.reason == "censored_feed"]
    assert episodes(records, "censored_feed") == [False, True]
    (threshold,) = {record.threshold for record in held}
    assert threshold in honest[-2:]
    assert min(record.threshold for record in records) < min(honest[-2:])
    assert {record.alerts for record in held} == {("censored_feed",)}


def test_a_mended_feed_resolves_the_alert_and_restarts_the_window(rng):
    stream = settled(rng)
    old = run_censored(stream, rng, 5_000)[-1].threshold
    records = run(stream, rng, 2_000)
    assert episodes(records, "censored_feed") == [True, False]
    first = next(record for record in records if not record.alerts)
    assert (first.reason, first.threshold) == ("too_few_scores", old)
    assert first.n < 50
    assert (records[-1].status, records[-1].alerts) == ("certified", ())


def test_a_censored_feed_can_recover_while_no_threshold_is_served(rng):
    stream = settled(rng, min_recall=0.9)
    run_censored(stream, rng, 5_000)
    record = stream.post([1e-6], attack=True)
    assert (record.threshold, record.alerts) == (None, ("censored_feed", "blind"))
    assert "censored_feed" not in run(stream, rng, 2_000)[-1].alerts
