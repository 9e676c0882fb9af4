import numpy as np
import pytest

from guardcal.stats.redraws import effective_count, m_out_of_n_sds, recall_by_place, redraw_places


def test_redrawn_places_match_resampling_the_scores_themselves():
    rng = np.random.default_rng(0)
    resampled = np.sort(rng.integers(0, 40, (30_000, 25)), axis=1)
    strict, loose = redraw_places(40, 25, 1, 4, rng)
    for ours, theirs in ((strict, resampled[:, 1]), (loose, resampled[:, 4])):
        assert (ours.mean(), ours.std()) == pytest.approx((theirs.mean(), theirs.std()), rel=0.03)
    correlation = np.corrcoef(resampled[:, 1], resampled[:, 4])[0, 1]
    assert np.corrcoef(strict, loose)[0, 1] == pytest.approx(correlation, abs=0.02)


def test_an_attack_tied_with_the_threshold_is_missed():
    assert recall_by_place(np.array([1.0, 2.0]), np.array([2.0, 3.0])).tolist() == [0.5, 1.0]


def test_m_out_of_n_recovers_the_known_spread_of_a_uniform_maximum():
    n = 200
    recalls = np.arange(1, n + 1) / (n + 1)
    strict_sd, _ = m_out_of_n_sds(recalls, 0, 4, np.random.default_rng(0))
    assert strict_sd == pytest.approx(1 / n, rel=0.1)


def test_m_out_of_n_makes_nothing_up_from_a_handful_of_scores():
    assert m_out_of_n_sds(np.linspace(0, 1, 10), 0, 4, np.random.default_rng(0)) == (None, None)


def test_copies_are_worth_one_each_and_unrelated_outcomes_keep_their_worth():
    groups = np.repeat(np.arange(50), 20)
    assert effective_count(groups % 2 == 0, groups) == pytest.approx(50)
    assert effective_count(np.arange(1000) % 2 == 0, groups) == 1000
    assert effective_count(np.zeros(1000, bool), groups) == 50
    assert effective_count(np.zeros(1000, bool), np.arange(1000)) == 1000
