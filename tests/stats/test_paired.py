import numpy as np
import pytest
from scipy import stats

from guardcal.domain.analysis.rollout import PairCounts, SourceCounts, judge_rollout
from guardcal.stats.paired import holm, paired_interval, sign_test


@pytest.mark.parametrize(("a", "b"), [(0, 1), (0, 6), (5, 5), (9, 1), (40, 61), (900, 1_000)])
def test_the_sign_test_is_scipys(a, b):
    assert sign_test(a, b) == pytest.approx(stats.binomtest(a, a + b).pvalue)


def test_holm_steps_down_and_stops_at_the_first_failure():
    assert holm([0.04, 0.01, 0.03, 0.016], 0.05).tolist() == [False, True, False, True]


@pytest.mark.parametrize(("n", "a", "b"), [(50, 0.02, 0.2), (500, 0.002, 0.01), (500, 0.1, 0.1)])
def test_the_interval_covers_the_true_difference(n, a, b):
    draws = np.random.default_rng(0).multinomial(n, [a, b, 1 - a - b], 4_000)
    low, high = np.array([paired_interval(x, y, n, 0.95) for x, y, _ in draws.tolist()]).T
    assert np.mean((low <= b - a) & (b - a <= high)) > 0.94


def fleet(rng, lost=0.0):
    """Sixty sources. The detectors are equal, but for the recall that the first source has lost."""

    def pairs(n, only_old, only_new):
        return PairCounts(n, *rng.multinomial(n, [only_old, only_new, 0]).tolist()[:2])

    sources = [
        SourceCounts(
            str(i), 0, 0, pairs(5_000, 0.01, 0.01), pairs(300, 0.05 + lost * (i == 0), 0.05)
        )
        for i in range(60)
    ]
    return judge_rollout("a", "b", sources, [], 0.95)


def test_among_sixty_sources_chance_is_seldom_blamed_and_a_real_loss_is_found():
    rng = np.random.default_rng(0)
    assert np.mean([fleet(rng).verdict != "inconclusive" for _ in range(200)]) <= 0.05
    assert np.mean(["0" in fleet(rng, lost=0.15).worse for _ in range(50)]) > 0.85


def test_fewer_flags_are_not_better_while_recall_is_unknown_or_down():
    def verdict(attacks):
        source = SourceCounts("s", 0, 0, PairCounts(1_000, 20, 0), attacks)
        return judge_rollout("a", "b", [source], [], 0.95).verdict

    assert verdict(PairCounts()) == verdict(PairCounts(10, 3, 0, 7)) == "inconclusive"
    assert verdict(PairCounts(10, 0, 0, 10)) == "better"
