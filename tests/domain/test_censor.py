import numpy as np
import pytest
from pydantic import TypeAdapter

from guardcal.domain.monitors.censoring import LIMIT, Band, Censor, band_under, watch_feed
from tests.support.feeds import chunks, feed
from tests.support.simulate import Simulated, benign

WINDOW = np.arange(-4_000.0, 1_000.0)
BAND = band_under(969, WINDOW)
IN_BAND, JUST_ABOVE, FAR_ABOVE = 950.0, 971.0, 995.0


def counted(censor, risk, **options):
    return watch_feed(censor, feed(risk, **options))[0]


def test_the_band_holds_as_many_window_scores_as_lie_above_it():
    assert np.count_nonzero((BAND.low < WINDOW) & (BAND.threshold > WINDOW)) == 30
    assert np.count_nonzero(BAND.high < WINDOW) == 20


@pytest.mark.parametrize("digits", [0, 1, 2])
def test_ties_never_tip_the_count_upward(digits):
    window = np.random.default_rng(digits).normal(size=5_000).round(digits)
    for threshold in np.unique(window)[-40:]:
        band = band_under(threshold, window)
        inside = np.count_nonzero((window > band.low) & (window < threshold))
        assert inside <= np.count_nonzero(window > threshold)
        assert inside <= 1.5 * np.count_nonzero(window > band.high)


def test_33_band_scores_with_none_above_raise_the_alarm():
    censor, taken = watch_feed(Censor(BAND), feed([0.0] * 5 + [IN_BAND] * 40))
    assert (censor.began, censor.fired, taken) == (5, 38, 38)


def test_a_score_above_takes_three_off_and_one_at_the_threshold_none():
    assert counted(Censor(BAND), [IN_BAND] * 10 + [JUST_ABOVE, BAND.threshold]).count == 7


def test_scores_that_an_older_threshold_allowed_do_not_speak_for_the_feed():
    censor = Censor(BAND, count=10, loosest=975.0)
    assert counted(censor, [JUST_ABOVE] * 5).count == 10
    assert counted(censor, [976.0]).count == 7


def test_in_a_small_window_every_score_above_speaks_for_the_feed():
    censor = Censor(band_under(969, WINDOW[-1_000:]), count=10, loosest=975.0)
    assert counted(censor, [JUST_ABOVE]).count == 7


def test_the_older_threshold_is_forgotten_once_the_count_is_back_at_zero():
    censor = Censor(BAND, count=3, loosest=975.0)
    assert counted(censor, [FAR_ABOVE, IN_BAND, JUST_ABOVE]).count == 0


def test_lifting_a_very_loose_pin_does_not_look_censored():
    honest = np.random.default_rng(0).uniform(0, 1_000, 50_000)
    assert not counted(Censor(BAND, count=5, loosest=1e9), honest).firing


def test_a_band_is_trusted_for_two_windows():
    band = band_under(98, np.arange(100.0))
    assert counted(Censor(band), [0.0] * 195 + [97.0] * 50).count == 5


@pytest.mark.parametrize(("first", "seed"), [(1_000, 214), (1_000, 517), (1_500, 612)])
def test_a_large_honest_request_after_a_lopsided_band_restarts_nothing(first, seed):
    rng, stream = np.random.default_rng([seed, first]), Simulated()
    stream.post(benign(rng, first))
    record = stream.post(benign(rng, 10_000))
    assert (record.n, record.status) == (10_000, "certified")


def test_eleven_scores_above_end_the_alarm():
    firing = Censor(BAND, LIMIT, 1, 1)
    assert counted(firing, [IN_BAND] * 100 + [FAR_ABOVE] * 10).firing
    assert watch_feed(firing, feed([FAR_ABOVE] * 15)) == (Censor(), 11)


def test_the_count_is_the_same_in_any_chunks_and_through_storage():
    scores = feed(np.random.default_rng(0).uniform(0, 982, 600))
    start = Censor(Band(900.0, 969.0, 979.0), count=4, loosest=978.0)
    stored, censor = TypeAdapter(Censor), start
    for chunk in chunks(scores[:300], 7):
        censor, _ = watch_feed(stored.validate_json(stored.dump_json(censor)), chunk)
    assert censor == watch_feed(start, scores[:300])[0] != start
