import numpy as np
import pytest

from guardcal.domain.monitors.censoring import CENSORING, KIND, Censoring, band_under
from guardcal.domain.monitors.protocol import Moment, StreamEvent
from guardcal.domain.scores import Window
from tests.support.feeds import Watched, chunks, feed
from tests.support.simulate import START, Simulated, benign

WINDOW, THRESHOLD = np.arange(-4_000.0, 1_000.0), 969.0
IN_BAND, JUST_ABOVE, FAR_ABOVE = 950.0, 971.0, 995.0
HERE = Moment(len(WINDOW), START)


def shuffled(window):
    return np.random.default_rng(0).permutation(window)


def band_of(threshold, window):
    return band_under(threshold, window, trusted=shuffled(window))


def watching(window=WINDOW, threshold=THRESHOLD, **suspicion):
    watch = Watched(CENSORING, threshold=threshold, window=Window.of(feed(shuffled(window))))
    if suspicion:
        watch.sums[KIND] = Censoring(began=HERE, seen_at_band=0, **suspicion)
    return watch


def later(risk):
    return feed(risk, first_seq=HERE.seq + 1, flagged=np.greater(risk, THRESHOLD))


def spaced(risk, apart=100):
    """Among low scores, about as seldom as honest traffic reaches the band."""
    return np.column_stack((np.zeros((len(risk), apart - 1)), risk)).ravel()


def count(watch, risk):
    return watch.take(later(risk)).sums[KIND].count


def test_the_band_holds_as_many_window_scores_as_lie_above_it():
    band = band_of(THRESHOLD, WINDOW)
    assert np.count_nonzero((band.low < WINDOW) & (THRESHOLD > WINDOW)) == 30
    assert np.count_nonzero(band.high < WINDOW) == 20


@pytest.mark.parametrize("digits", [0, 1, 2])
def test_ties_never_tip_the_count_upward(digits):
    window = np.random.default_rng(digits).normal(size=5_000).round(digits)
    for threshold in np.unique(window)[-40:]:
        if not (band := band_of(threshold, window)):
            assert threshold == window.max() or np.mean(window < threshold) <= 0.5
            continue
        inside = np.count_nonzero((window > band.low) & (window < threshold))
        assert inside <= np.count_nonzero(window > threshold)
        assert inside <= 1.5 * np.count_nonzero(window > band.high)


def test_32_band_scores_with_none_above_raise_the_alarm():
    (event,) = watching().take(later(spaced([IN_BAND] * 40))).events
    assert (event.began.seq - HERE.seq, event.found.seq - HERE.seq) == (99, 3_200)


@pytest.mark.parametrize("apart", [1, 10])
def test_a_band_that_fills_far_too_fast_is_not_censoring(apart):
    assert watching().take(later(spaced([IN_BAND] * 100, apart))).events == []


def test_a_score_above_takes_three_off_and_one_at_the_threshold_none():
    assert count(watching(), spaced([IN_BAND] * 10 + [JUST_ABOVE, THRESHOLD])) == 7


def test_scores_that_an_older_threshold_allowed_do_not_speak_for_the_feed():
    assert count(watching(count=10, loosest=975.0), [JUST_ABOVE] * 5) == 10
    assert count(watching(count=10, loosest=975.0), [976.0]) == 7


def test_in_a_small_window_every_score_above_speaks_for_the_feed():
    assert count(watching(WINDOW[-1_000:], count=10, loosest=975.0), [JUST_ABOVE]) == 7


def test_the_older_threshold_is_forgotten_once_the_count_is_back_at_zero():
    assert count(watching(count=3, loosest=975.0), spaced([FAR_ABOVE, IN_BAND, JUST_ABOVE])) == 0


def test_lifting_a_very_loose_pin_does_not_look_censored():
    honest = np.random.default_rng(0).uniform(-4_000, 1_000, 50_000)
    assert watching(count=5, loosest=1e9).take(later(honest)).events == []


def test_a_band_is_trusted_for_two_windows():
    assert count(watching(np.arange(100.0), 98.0), spaced([97.0] * 50, apart=40)[:600]) == 5


@pytest.mark.parametrize(("first", "seed"), [(1_000, 214), (1_000, 517), (1_500, 612)])
def test_a_large_honest_request_after_a_lopsided_band_restarts_nothing(first, seed):
    rng, stream = np.random.default_rng([seed, first]), Simulated()
    stream.post(benign(rng, first))
    record = stream.post(benign(rng, 10_000))
    assert (record.n, record.status) == (10_000, "certified")


def test_eleven_scores_above_end_the_alarm():
    def firing():
        return watching().note(StreamEvent(KIND, "raised", HERE, HERE, {"risk": THRESHOLD}))

    assert KIND in firing().take(later([IN_BAND] * 100 + [FAR_ABOVE] * 10)).decisions.open
    _, mended = firing().take(later([FAR_ABOVE] * 15)).events
    assert (mended.verb, mended.found.seq) == ("cleared", HERE.seq + 11)


def test_the_count_is_the_same_in_any_chunks_and_through_storage():
    scores = later(np.random.default_rng(0).uniform(-4_000, 975, 3_000))
    whole, watch = (watching(count=4, loosest=978.0) for _ in range(2))
    for chunk in chunks(scores, 7):
        watch.take(chunk).through_storage()
    assert watch.sums == whole.take(scores).sums
    assert watch.sums[KIND].count > 4
