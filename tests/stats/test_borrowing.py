import numpy as np
import pytest
from scipy import stats

from benchmarks.borrowing import each_left_out, loan_from, pooled, topics
from guardcal.stats.borrowing import Loan, borrowed_risk, is_unlike, lend, offer
from tests.support.needs import shared_data
from tests.support.oracle import oracle_threshold


@pytest.mark.parametrize("budget", [0.0033, 0.02, 0.2])
@pytest.mark.parametrize("n", [0, 79, 80, 487, 5_000])
def test_an_offer_is_scipys_bound_at_80_percent(n, budget):
    scores = np.random.default_rng(n).normal(size=n).round(2)
    expected = oracle_threshold(scores, budget, 0.8) if n else np.nan
    assert offer(scores, budget) == (None if np.isnan(expected) else expected)


def test_grouped_scores_offer_what_their_effective_number_would():
    distinct = np.arange(500.0)
    assert offer(distinct.repeat(4), 0.02, 500) == oracle_threshold(distinct, 0.02, 0.8)
    assert offer(distinct, 0.02, 79) is None


def test_the_rank_is_the_largest_that_keeps_the_chance_to_a_tenth():
    rng = np.random.default_rng(0)
    for count in range(300):
        offers = rng.normal(size=count)
        ranks = [r for r in range(1, count + 1) if 100 * r <= 8 * (count + 1)]
        loan = lend(offers)
        assert (loan and loan.risk) == (sorted(offers)[-ranks[-1]] if ranks else None)
        assert not loan or loan.chance_over_budget <= 0.1 + 1e-12


@pytest.mark.parametrize("n", [1, 2, 3, 40, 148])
def test_the_borrowers_own_test_is_scipys(n):
    loan = Loan(0.5, 12, 1, 0.1)
    for passing in range(min(n, 10) + 1):
        own = np.r_[np.arange(1.0, passing + 1), np.full(n - passing, 0.5)]
        unlike = stats.binomtest(passing, n, 0.02, alternative="greater").pvalue <= 0.05
        assert is_unlike(own, 0.5, 0.02) == unlike
        assert borrowed_risk(own, loan, 0.02) == (passing if unlike else 0.5)


@pytest.mark.parametrize(("siblings", "spread"), [(12, 0.3), (24, 3.0)])
def test_a_source_like_its_siblings_keeps_its_budget_nine_times_in_ten(siblings, spread):
    rng, kept = np.random.default_rng(0), []
    for _ in range(1_000):
        own, *levels = rng.normal(0, spread, siblings + 1)
        kept.append(loan_from([rng.normal(level, 1, 200) for level in levels]).risk - own)
    assert np.mean(stats.norm.sf(kept) <= 0.02) >= 0.9


def test_real_topics_keep_their_budget_where_pooling_does_not():
    shared_data("profanity-en.csv")
    cases = [case for language in ("en", "de") for case in each_left_out(topics(language))]
    assert len(cases) > 50
    assert all(np.mean(own > loan_from(rest).risk) <= 0.02 for own, rest in cases)
    assert np.mean([np.mean(own > pooled(rest)) <= 0.02 for own, rest in cases]) < 0.75
