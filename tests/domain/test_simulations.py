"""The first runs of the benchmarks, which hold the full-size figures."""

import pytest

from benchmarks import detection, promises
from benchmarks.traffic import generators

SEED = 0


def name(case):
    return case.name


@pytest.mark.parametrize("case", detection.QUIET, ids=name)
def test_steady_traffic_raises_no_drift(case):
    assert detection.false_alarms(case, runs=4, seed=SEED) <= case.at_most


@pytest.mark.parametrize("start", detection.STARTS)
@pytest.mark.parametrize("case", detection.CHANGES, ids=name)
def test_a_change_is_caught_in_time(case, start):
    share, delay = detection.detections(case, start, runs=5, seed=SEED)
    assert share >= case.at_least
    assert delay <= case.median_delay


@pytest.mark.parametrize("shift", [1.3, -2.3])
def test_the_threshold_is_certified_on_the_new_traffic_within_1000_scores(shift):
    rngs = generators(f"shift {shift} 2000", 20, SEED)
    fprs = [promises.fpr_after_shift(rng, shift, 2_000) for rng in rngs]
    assert None not in fprs
    assert promises.kept(fprs) >= 0.85  # 20 runs at a true 95% get here 98 times in 100


@pytest.mark.parametrize("lag", [0, 2_000, 5_000])
def test_a_censored_feed_is_held_before_the_fpr_reaches_three_percent(lag):
    for rng in generators("censored 10000", 20, SEED):
        feed = promises.censored_feed(rng, 10_000, lag, length=8_000)
        assert feed.alert_after is not None
        assert feed.worst_fpr <= promises.WORST_CENSORED_FPR


def test_groups_restore_the_confidence_that_clustering_takes_away():
    plain, corrected = (
        [promises.grouped_fpr(rng, 10_000, 0.7, send) for rng in generators("groups", 60, SEED)]
        for send in (False, True)
    )
    assert None not in corrected
    assert promises.kept(plain) < promises.MUST_KEEP <= promises.kept(corrected)


@pytest.mark.parametrize("shape", promises.SHAPES)
def test_tied_scores_do_not_look_censored(shape):
    for rng in generators(shape, 2, SEED):
        assert promises.alerts_on(rng, shape, length=20_000) <= {"blind"}
