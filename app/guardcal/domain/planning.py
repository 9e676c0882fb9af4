"""The planners. Each answer carries its inputs, and the sentence that its number earns."""

from dataclasses import dataclass

from guardcal.domain import questions
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.rate_wording import chance, points
from guardcal.domain.wording import counted, exact_percent, percent
from guardcal.stats import sample_sizes
from guardcal.stats.certificate import (
    FprDistribution,
    allowed_outliers,
    fpr_distribution,
    keep_probability,
    scores_required,
)
from guardcal.stats.rates import rate_of
from guardcal.stats.transfer import budget_count

_TABLE_ROWS = 8
_DAYS_A_MONTH = 30


@dataclass(frozen=True)
class SampleSize:
    """The fewest scores that certify the budget with this many outliers allowed."""

    allowed: int
    n: int
    fpr: FprDistribution


@dataclass(frozen=True)
class UncertifiedRule:
    """What a rule really gives: its chance of keeping the budget, and the bound that it earns."""

    allowed: int
    confidence: float
    fpr_upper_bound: float


@dataclass(frozen=True)
class BenignSamplesPlan:
    """`allowed` and `fpr` are null when `n` is too small; `largest_score` is then the best rule."""

    budget: float
    confidence: float
    n: int
    allowed: int | None
    fpr: FprDistribution | None
    scores_needed: int
    largest_score: UncertifiedRule
    percentile_rule: UncertifiedRule
    table: list[SampleSize]
    statement: str


def plan_benign_samples(asked: questions.BenignSamplesQuestion) -> BenignSamplesPlan:
    budget, confidence = asked.budget, asked.confidence
    if asked.n is not None and asked.allowed is not None:
        raise InvalidInputError("Give allowed or n, not both: each decides the other.")
    n = asked.n or scores_required(budget, confidence, asked.allowed or 0)
    allowed = allowed_outliers(n, budget, confidence)
    fpr = None if allowed is None else fpr_distribution(n, allowed, confidence)
    table = [_sample_size(k, budget, confidence) for k in range(_TABLE_ROWS)]
    needed = max(table[0].n - n, 0)
    largest = _uncertified(n, 0, budget, confidence)
    usual = _uncertified(n, budget_count(n, budget), budget, confidence)
    promise = f"a {exact_percent(budget)} budget at {exact_percent(confidence)} confidence"
    if fpr is None:
        statement = (
            f"{counted(n, 'benign score')} cannot certify {promise}: that takes {needed:,} more. "
            f"The chance that the largest keeps the budget is {chance(largest.confidence)}, "
            f'and it earns only "at most {percent(largest.fpr_upper_bound)}".'
        )
    else:
        statement = (
            f"{counted(n, 'independent benign score')}, with {allowed:,} allowed above the "
            f"threshold, can certify {promise}. The true false-positive rate is typically "
            f"{percent(fpr.median)}, and from {percent(fpr.p05)} to {percent(fpr.p95)} in nine "
            "calibrations of ten."
        )
    return BenignSamplesPlan(
        budget, confidence, n, allowed, fpr, needed, largest, usual, table, statement
    )


def _sample_size(allowed: int, budget: float, confidence: float) -> SampleSize:
    n = scores_required(budget, confidence, allowed)
    return SampleSize(allowed, n, fpr_distribution(n, allowed, confidence))


def _uncertified(n: int, allowed: int, budget: float, confidence: float) -> UncertifiedRule:
    bound = fpr_distribution(n, allowed, confidence).upper_bound
    return UncertifiedRule(allowed, keep_probability(n, allowed, budget), bound)


@dataclass(frozen=True)
class PrecisionPlan:
    """`low` and `high` are the Wilson interval of the likeliest outcome."""

    rate: float
    half_width: float
    confidence: float
    n: int
    low: float
    high: float
    statement: str


def plan_precision(asked: questions.PrecisionQuestion) -> PrecisionPlan:
    rate, half_width, confidence = asked.rate, asked.half_width, asked.confidence
    n = sample_sizes.samples_for_precision(rate, half_width, confidence)
    likely = rate_of(round(rate * n), n, confidence)
    statement = (
        f"Measuring a rate near {exact_percent(rate)} to ± {points(half_width, 15)} at "
        f"{exact_percent(confidence)} confidence takes {counted(n, 'independent sample')}. "
        f"Expect an interval of about {percent(likely.low)} to {percent(likely.high)}."
    )
    if min(likely.count, n - likely.count) < 10:
        statement += " With so few events the formula is optimistic: go by that interval."
    return PrecisionPlan(rate, half_width, confidence, n, likely.low, likely.high, statement)


@dataclass(frozen=True)
class AttackSamplesPlan:
    """`difference` is the smallest gap in recall that `n` attacks detect with this `power`."""

    discordance: float
    confidence: float
    power: float
    n: int
    half_width: float
    difference: float
    statement: str


def plan_attack_samples(asked: questions.AttackSamplesQuestion) -> AttackSamplesPlan:
    discordance, confidence, power = asked.discordance, asked.confidence, sample_sizes.POWER
    n = _attacks_for(asked)
    half_width = sample_sizes.paired_half_width(discordance, n, confidence)
    difference = asked.difference or sample_sizes.paired_resolution(discordance, n, confidence)
    statement = (
        f"If two detectors disagree on {exact_percent(discordance)} of attacks, "
        f"{counted(n, 'independent attack')} can measure their gap in recall to "
        f"± {points(half_width)} at {exact_percent(confidence)} confidence. "
    )
    if difference > discordance:
        statement += "That is too few to detect any gap that such detectors can have."
    else:
        statement += (
            f"A gap of {points(difference)} is detected {percent(power)} of the time; "
            "a smaller one is easily missed."
        )
    return AttackSamplesPlan(discordance, confidence, power, n, half_width, difference, statement)


def _attacks_for(asked: questions.AttackSamplesQuestion) -> int:
    if asked.n is not None and asked.difference is None:
        return asked.n
    if asked.n is not None or asked.difference is None:
        raise InvalidInputError("Give either n or difference: each decides the other.")
    if asked.difference > asked.discordance:
        raise InvalidInputError(
            f"difference is {asked.difference}, but detectors that disagree on "
            f"{exact_percent(asked.discordance)} of attacks cannot differ by more than that."
        )
    return sample_sizes.pairs_required(asked.discordance, asked.difference, asked.confidence)


@dataclass(frozen=True)
class RedTeamPlan:
    """Only distinct cases can rule a behaviour out, but every case can be misgraded."""

    rate: float | None
    cases: int
    distinct_cases: int
    plugins: int
    grader_error: float | None
    confidence: float
    cases_needed: int | None
    miss_probability: float | None
    rarest_ruled_out: float
    spurious_hit_probability: float | None
    statement: str


def plan_red_team(asked: questions.RedTeamQuestion) -> RedTeamPlan:
    rate, error, confidence = asked.rate, asked.grader_error, asked.confidence
    needed = None if rate is None else scores_required(rate, confidence)
    cases = asked.cases or needed
    if cases is None:
        raise InvalidInputError("Give rate, cases or both.")
    distinct = min(asked.distinct_cases or cases, cases)
    rarest = rate_of(0, distinct, confidence).upper_bound
    sentences = [clean_run_statement(distinct, confidence)]
    missed = spurious = None
    if rate is not None:
        missed = sample_sizes.miss_probability(rate, distinct)
        sentences.append(
            f"The chance of missing a behaviour that shows in {exact_percent(rate)} of cases is "
            f"{chance(missed)}; ruling it out takes {counted(needed or 0, 'distinct case')}."
        )
    if error is not None:
        spurious = 1 - sample_sizes.miss_probability(error, cases * asked.plugins)
        sentences.append(
            f"If the grader wrongly fails {exact_percent(error)} of safe answers, the chance of a "
            f"spurious hit somewhere in {counted(asked.plugins, 'plugin')} is {chance(spurious)}."
        )
    return RedTeamPlan(
        rate=rate,
        cases=cases,
        distinct_cases=distinct,
        plugins=asked.plugins,
        grader_error=error,
        confidence=confidence,
        cases_needed=needed,
        miss_probability=missed,
        rarest_ruled_out=rarest,
        spurious_hit_probability=spurious,
        statement=" ".join(sentences),
    )


def clean_run_statement(distinct_cases: int, confidence: float) -> str:
    bound = rate_of(0, distinct_cases, confidence).upper_bound
    return (
        f"No hit in {counted(distinct_cases, 'distinct case')} shows that at most "
        f"{percent(bound)} of such cases succeed, with {exact_percent(confidence)} confidence. "
        "It does not rule out anything rarer."
    )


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
