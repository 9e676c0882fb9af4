import numpy as np
import pytest
from scipy import stats

from benchmarks.borrowing import each_left_out, loan_from, pooled, topics
from guardcal.stats.borrowing import Loan, borrowed_risk, is_unlike, lend, offers_of
from tests.support.needs import shared_data
from tests.support.oracle import oracle_threshold


@pytest.mark.parametrize("budget", [0.0033, 0.02, 0.2])
@pytest.mark.parametrize("n", [0, 79, 80, 487, 5_000])
def test_an_offer_is_scipys_bound_at_80_percent(n, budget):
    scores = np.random.default_rng(n).normal(size=n).round(2)
    expected = oracle_threshold(scores, budget, 0.8) if n else np.nan
    offer = offers_of(scores).at(budget)
    assert (offer is None) == np.isnan(expected)
    if offer is not None:
        # Only every 3% of the ranks is kept, so it may be that much looser, and never stricter.
        assert expected <= offer <= np.sort(scores)[-max(int(np.sum(scores > expected) * 0.96), 1)]
        assert offer == expected or np.sum(scores >= expected) > 38


def test_grouped_scores_offer_what_their_effective_number_would():
    distinct = np.arange(500.0)
    assert offers_of(distinct.repeat(4), 500).at(0.02) == oracle_threshold(distinct, 0.02, 0.8)
    assert offers_of(distinct, 79).at(0.02) is None


def test_the_rank_is_the_largest_that_keeps_the_chance_to_a_tenth():
    for count in range(300):
        loan = lend(-np.arange(1.0, count + 1))
        ranks = [r for r in range(1, count + 1) if 100 * r <= 8 * (count + 1)]
        assert (loan and -loan.risk) == (max(ranks) if ranks else None)
        if loan:
            assert -loan.risk / (0.8 * (count + 1)) <= loan.chance_over_budget + 1e-12
            assert loan.chance_over_budget == 0.1


def test_under_24_siblings_the_loosest_is_passed_over_if_a_tenants_or_far_from_the_rest():
    honest = -np.arange(1.0, 14)
    assert lend(np.r_[0, honest]) == Loan(0, 0.1)
    assert lend(np.r_[0, honest], tenants={0}) == lend(np.r_[20, honest]) == Loan(-1, 0.2)
    assert lend(np.r_[0, honest], own=0, tenants={0}) == Loan(-1, 0.1)


@pytest.mark.parametrize("count", [12, 13, 24, 25, 37, 38])
def test_leaving_out_the_borrower_is_lending_without_its_offer(count):
    offers = -np.arange(float(count))
    assert all(lend(offers, own) == lend(np.delete(offers, own)) for own in range(count))


@pytest.mark.parametrize("n", [1, 2, 3, 40, 148])
def test_the_borrowers_own_test_is_scipys(n):
    loan = Loan(0.5, 0.1)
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
