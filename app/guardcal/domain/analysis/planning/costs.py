"""What a budget costs in blocked requests, and a test run in money."""

from dataclasses import dataclass

from guardcal.domain.analysis import questions
from guardcal.domain.errors import InvalidInputError
from guardcal.stats.certificate import scores_required
from guardcal.stats.rates import rate_of
from guardcal.text.numbers import counted, exact_percent, percent

_DAYS_A_MONTH = 30


@dataclass(frozen=True)
class DailyBudgetPlan:
    """`n` is the fewest benign scores that can certify the budget."""

    daily_requests: int
    blocked_per_day: float
    confidence: float
    budget: float
    n: int
    statement: str


def plan_daily_budget(asked: questions.DailyBudgetQuestion) -> DailyBudgetPlan:
    requests, blocked, confidence = asked.daily_requests, asked.blocked_per_day, asked.confidence
    budget = blocked / requests
    if not questions.LEAST_SHARE <= budget < 1:
        raise InvalidInputError(
            f"blocked_per_day is {blocked:,.15g}; it must be less than daily_requests "
            f"({requests:,}), and at least a billionth of it."
        )
    n = scores_required(budget, confidence)
    statement = (
        f"Blocking at most {blocked:,.15g} of {counted(requests, 'benign request')} a day, on "
        f"average, is a budget of {percent(budget)}. Certifying it at "
        f"{exact_percent(confidence)} confidence takes at least {counted(n, 'benign score')}."
    )
    return DailyBudgetPlan(requests, blocked, confidence, budget, n, statement)


@dataclass(frozen=True)
class RunCostPlan:
    """Costs are in the currency of the price."""

    requests: int
    tokens: float
    price_per_million: float
    runs_per_day: float
    per_run: float
    per_month: float
    statement: str


def plan_run_cost(asked: questions.RunCostQuestion) -> RunCostPlan:
    cost = asked.requests * asked.tokens * asked.price_per_million
    per_run, per_month = cost / 1e6, cost * asked.runs_per_day * _DAYS_A_MONTH / 1e6
    statement = (
        f"A run of {counted(asked.requests, 'request')} costs {per_run:,.10g}, and "
        f"{asked.runs_per_day:,.10g} a day cost {per_month:,.10g} in {_DAYS_A_MONTH} days. A run "
        f"with no failure shows a failure rate of at most "
        f"{percent(rate_of(0, asked.requests).upper_bound)}, with 95% confidence."
    )
    return RunCostPlan(
        **asked.model_dump(), per_run=per_run, per_month=per_month, statement=statement
    )
