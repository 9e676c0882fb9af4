import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from guardcal.domain.analysis import questions
from guardcal.domain.analysis.planning.benign import plan_benign_samples
from guardcal.domain.analysis.planning.costs import plan_daily_budget, plan_run_cost
from guardcal.domain.analysis.planning.red_team import plan_red_team
from guardcal.domain.analysis.planning.resolution import plan_attack_samples, plan_precision
from guardcal.domain.errors import InvalidInputError


def benign(**inputs):
    return plan_benign_samples(questions.BenignSamplesQuestion(**inputs))


def precision(**inputs):
    return plan_precision(questions.PrecisionQuestion(**inputs))


def attacks(**inputs):
    return plan_attack_samples(questions.AttackSamplesQuestion(**inputs))


def red_team(**inputs):
    return plan_red_team(questions.RedTeamQuestion(**inputs))


def daily(**inputs):
    return plan_daily_budget(questions.DailyBudgetQuestion(**inputs))


def cost(**inputs):
    return plan_run_cost(questions.RunCostQuestion(**inputs))


def test_the_table_gives_the_fewest_scores_for_each_count_of_outliers():
    sizes = [149, 236, 313, 386, 456, 523, 590, 655]
    assert [(row.allowed, row.n) for row in benign().table] == list(enumerate(sizes))
    assert [benign(allowed=k).n for k in range(8)] == sizes


def test_more_scores_allow_more_outliers():
    allowed = [benign(n=n).allowed for n in (148, 500, 1000, 2000, 10_000, 100_000)]
    assert allowed == [None, 4, 12, 29, 176, 1926]


def test_a_plan_gives_the_spread_of_the_true_fpr():
    assert "typically 0.464%, and from 0.0344% to 1.99%" in benign().statement
    fpr = benign(allowed=4).fpr
    assert (round(fpr.median, 5), round(fpr.p05, 4), round(fpr.p95, 4)) == (0.01024, 0.0043, 0.02)


def test_97_scores_earn_a_weaker_promise_and_no_certificate():
    plan = benign(n=97)
    assert (plan.allowed, plan.fpr, plan.scores_needed) == (None, None, 52)
    assert round(plan.largest_score.confidence, 2) == 0.86
    assert "cannot certify" in plan.statement
    assert "at most 3.04%" in plan.statement


def test_the_percentile_rule_keeps_the_budget_about_half_the_time():
    kept = {n: benign(n=n).percentile_rule.confidence for n in (*range(1, 260), 2000)}
    assert max(kept, key=kept.get) == 49
    assert (round(kept[49], 2), round(kept[2000], 2)) == (0.63, 0.46)


def test_the_percentile_rule_counts_in_decimal():
    assert benign(n=100, budget=0.29).percentile_rule.allowed == 29


def test_precision_rounds_the_sample_size_up():
    plan = precision(rate=0.015, half_width=0.005)
    assert plan.n == 2271
    assert "optimistic" not in plan.statement


def test_precision_warns_where_the_normal_approximation_fails():
    plan = precision(rate=0.001, half_width=0.01)
    assert plan.high > 0.05
    assert "optimistic" in plan.statement


@pytest.mark.parametrize(("discordance", "points"), [(0.05, 1.75), (0.1, 2.5), (0.2, 3.5)])
def test_629_attacks_resolve_a_few_points(discordance, points):
    plan = attacks(discordance=discordance, n=629)
    assert plan.half_width * 100 == pytest.approx(points, abs=0.03)
    assert plan.difference == pytest.approx(2.8016 * (discordance / 629) ** 0.5, rel=1e-4)


@pytest.mark.parametrize(("discordance", "n"), [(0.05, 982), (0.1, 1963)])
def test_the_attacks_planned_detect_two_points_four_times_in_five(discordance, n):
    assert attacks(discordance=discordance, difference=0.02).n == n
    shares = [(discordance + 0.02) / 2, (discordance - 0.02) / 2, 1 - discordance]
    wins, losses, _ = np.random.default_rng(1).multinomial(n, shares, 20_000).T
    assert np.mean(wins - losses > 1.96 * np.sqrt(wins + losses)) == pytest.approx(0.8, abs=0.02)


def test_too_few_attacks_promise_no_impossible_gap():
    assert "too few to detect any gap" in attacks(discordance=0.05, n=20).statement


def test_a_few_red_team_cases_usually_miss_a_5_percent_behaviour():
    missed = [red_team(rate=0.05, cases=n).miss_probability for n in (5, 10, 30, 60, 90)]
    assert [round(100 * p) for p in missed] == [77, 60, 21, 5, 1]


def test_rarer_behaviours_need_more_cases():
    assert [red_team(rate=rate).cases for rate in (0.05, 0.01, 0.001)] == [59, 299, 2995]


def test_repeated_cases_rule_nothing_more_out_but_can_still_be_misgraded():
    plan = red_team(rate=0.05, cases=60, distinct_cases=10, plugins=20, grader_error=0.001)
    assert plan.miss_probability == pytest.approx(0.95**10)
    assert plan.rarest_ruled_out == pytest.approx(1 - 0.05**0.1)
    assert plan.spurious_hit_probability == pytest.approx(stats.binom.sf(0, 1200, 0.001))


def test_400_of_40000_a_day_is_a_1_percent_budget():
    plan = daily(daily_requests=40_000, blocked_per_day=400)
    assert (plan.budget, plan.n) == (0.01, 299)


def test_a_run_is_priced_by_the_run_and_the_month():
    plan = cost(requests=500, tokens=600, price_per_million=0.25, runs_per_day=30)
    assert (plan.per_run, plan.per_month) == (0.075, 67.5)
    assert "at most 0.597%" in plan.statement


@pytest.mark.parametrize(
    ("plan", "inputs", "cause"),
    [
        (benign, {"n": 500, "allowed": 0}, "not both"),
        (attacks, {"discordance": 0.1}, "either n or difference"),
        (attacks, {"discordance": 0.1, "n": 5, "difference": 0.01}, "either n or difference"),
        (attacks, {"discordance": 0.1, "difference": 0.2}, "cannot differ by more"),
        (red_team, {}, "rate, cases or both"),
        (daily, {"daily_requests": 10, "blocked_per_day": 10}, "less than daily_requests"),
    ],
)
def test_a_question_with_no_answer_is_refused_with_the_cause(plan, inputs, cause):
    with pytest.raises(InvalidInputError, match=cause):
        plan(**inputs)


shares = st.floats(1e-9, 1, exclude_max=True) | st.sampled_from([1e-9, 1 - 2**-53])
confidences = st.floats(0.5, 0.999999999)
sizes = st.integers(1, 10**12) | st.just(10**12)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(shares, shares, confidences, sizes, st.integers(0, 10**6))
def test_every_input_within_the_bounds_has_a_finite_answer(a, b, confidence, n, allowed):
    plans = [
        benign(budget=a, confidence=confidence, n=n),
        benign(budget=a, confidence=confidence, allowed=allowed),
        precision(rate=a, half_width=b, confidence=confidence),
        attacks(discordance=a, n=n, confidence=confidence),
        attacks(discordance=max(a, b), difference=min(a, b), confidence=confidence),
        red_team(rate=a, grader_error=b, plugins=n, confidence=confidence),
        red_team(rate=a, cases=n, confidence=confidence),
    ]
    assert "NaN" not in json.dumps([dataclasses.asdict(plan) for plan in plans], allow_nan=False)
    assert plans[1].allowed >= allowed
