from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

import numpy as np
import pytest

from guardcal.domain.policy import Pin
from tests.support.oracle import oracle_threshold
from tests.support.simulate import Simulated, benign
from tests.support.stories import finding, run, settled, summary

DAY = 86_400


def test_a_stream_warms_up_until_its_149th_score(rng):
    stream, scores = Simulated(), benign(rng, 149)
    record = stream.post(scores[:97])
    assert (record.status, record.threshold, record.scores_needed) == ("warming_up", None, 52)
    assert record.best_available.threshold == scores[:97].max()
    assert record.best_available.fpr_upper_bound == pytest.approx(0.0304, abs=5e-5)
    assert stream.post(scores[97:148]).scores_needed == 1
    record = stream.post(scores[148:])
    assert (record.status, record.threshold, record.allowed) == ("certified", scores.max(), 0)
    assert (record.best_available, record.version) == (None, 2)


def test_the_version_rises_only_with_the_number_the_status_or_the_reason(rng):
    stream = Simulated(window_size=1_000)
    records = run(stream, rng, 2_000, size=20) + run(stream, rng, 1_000, 1.3, size=20)
    rises = []
    for old, new in pairwise(records):
        changed = (old.threshold, old.status, old.reason) != (new.threshold, new.status, new.reason)
        assert new.version == old.version + changed
        rises.append(changed)
    assert 10 < sum(rises) < len(rises) - 10


def test_a_step_with_no_news_leaves_the_record_as_it_was(rng):
    stream = settled(rng)
    record = stream.record
    assert stream.wait(hours=1) == record


def test_a_routine_move_waits_and_news_does_not(rng):
    stream = Simulated()
    assert stream.post(benign(rng, 100), force=False).status == "warming_up"
    first = stream.post(benign(rng, 1_000), force=False)
    assert first.status == "certified"
    assert stream.post(benign(rng, 1_000), force=False) == first
    assert stream.state.due_at == first.computed_at + timedelta(seconds=5)
    assert stream.wait(seconds=3).n == 2_100
    assert "median_drift" in stream.post(benign(rng, 1_000, 2), force=False).alerts


def test_old_scores_leave_with_no_new_ones_and_the_last_threshold_is_held(rng):
    stream = Simulated(max_age_seconds=1_000)
    stream.post(benign(rng, 500))
    stream.wait(seconds=500)
    young = benign(rng, 200)
    stream.post(young)
    stream.now = stream.state.due_at
    record = stream.wait()
    assert (record.status, record.n, record.threshold) == ("certified", 200, young.max())
    stream.now = stream.state.due_at
    record = stream.wait()
    assert (record.status, record.reason, record.n) == ("held", "too_few_scores", 0)
    assert (record.threshold, record.certified_fpr) == (young.max(), None)
    assert stream.post(benign(rng, 149)).status == "certified"


def test_scores_never_age_out_with_no_limit(rng):
    stream = settled(rng, max_age_seconds=None, stale_after_seconds=None)
    assert stream.state.due_at is None
    assert (stream.wait(days=1_000).n, stream.record.alerts) == (3_000, ())


def test_attacks_measure_recall_and_never_move_the_threshold(rng):
    stream = settled(rng)
    before = stream.record
    record = stream.post([0.9] * 300 + [before.threshold] * 100, attack=True)
    assert (record.recall.count, record.recall.total) == (300, 400)
    assert replace(record, recall=None, computed_at=before.computed_at) == before


def test_backfill_evicts_nothing_and_raises_only_a_warning(rng):
    stream = settled(rng, window_size=3_000)
    before = stream.record
    record = stream.post(benign(rng, 5_000, 4), age=timedelta(days=10))
    assert record.statement.startswith(before.statement)
    said = {"statement": record.statement, "computed_at": record.computed_at}
    assert record == replace(before, warnings=("late_scores",), **said)


def test_backfill_fills_spare_room_and_gives_way_to_live_scores(rng):
    stream, live, late = Simulated(window_size=500), benign(rng, 500), benign(rng, 400, 2)
    stream.post(live[:100])
    record = stream.post(late, age=timedelta(hours=2))
    assert (record.threshold, record.alerts) == (oracle_threshold([*live[:100], *late]), ())
    assert stream.post(live[100:]).threshold == oracle_threshold(live)


def test_backfill_from_before_a_restart_stays_out_of_the_window(rng):
    stream = settled(rng)
    n = run(stream, rng, 500, 2)[-1].n
    assert stream.post(benign(rng, 1_000), age=timedelta(hours=2)).n == n


def test_one_group_is_not_enough_to_certify(rng):
    record = Simulated().post(benign(rng, 1_000), groups=[7] * 1_000)
    assert (record.status, record.effective_n) == ("warming_up", 1)
    assert "share one group" in record.statement


def test_calibration_goes_on_under_a_pin_and_takes_over_when_it_expires(rng):
    pinned, free = Simulated(), Simulated()
    pinned.pin = Pin(0.5, pinned.now + timedelta(hours=1), "launch")
    for shift in (0, 0, 0, 2, 2):
        scores = benign(rng, 1_000, shift)
        record, calibrated = pinned.post(scores), free.post(scores)
        assert (record.status, record.threshold, record.version) == ("pinned", 0.5, 1)
        assert (record.certified_fpr, record.allowed) == (None, None)
        assert record.pin.calibrated_threshold == calibrated.threshold
    assert "median_drift" in record.alerts
    assert pinned.state.due_at == pinned.pin.expires_at
    record = pinned.wait(hours=1)
    assert (record.status, record.threshold, record.pin) == (
        "certified",
        calibrated.threshold,
        None,
    )


@pytest.mark.parametrize("limit", ["min_recall", "loosest_threshold"])
def test_a_threshold_past_a_limit_is_not_served(rng, limit):
    stream = settled(rng, **{limit: 0.9 if limit == "min_recall" else 0.1})
    good = stream.post(rng.uniform(0.1, 0.5, 100), attack=True).threshold
    records = run(stream, rng, 1_000, 4)
    assert {record.threshold for record in records[2:]} == {good}
    assert (records[-1].status, records[-1].reason) == ("held", limit)
    assert (
        finding(stream, "blind").severity == finding(stream, "median_drift").severity == "critical"
    )
    assert limit in summary(stream, "blind")
    record = run(stream, rng, 1_500)[-1]
    assert record.status == "certified"
    assert "blind" not in record.alerts


def test_a_threshold_exactly_at_a_limit_is_served():
    stream = Simulated(loosest_threshold=496.0, min_recall=0.5)
    assert stream.post(np.arange(1, 501)).warnings == ("min_recall_unchecked",)
    record = stream.post([496, 497], attack=True)
    assert (record.status, record.threshold, record.warnings) == ("certified", 496, ())


def test_a_limit_that_no_threshold_has_met_leaves_none(rng):
    record = Simulated(loosest_threshold=1e-6).post(benign(rng, 500))
    assert (record.status, record.reason) == ("held", "loosest_threshold")
    assert (record.threshold, record.alerts) == (None, ("blind",))


def test_a_limit_that_leaves_nothing_to_hold_is_not_silent(rng):
    stream = settled(rng, min_recall=0.9, max_age_seconds=DAY)
    stream.wait(days=2)
    record = stream.post([1e-6] * 10, attack=True)
    assert (record.reason, record.threshold, record.alerts) == ("too_few_scores", None, ("blind",))
