"""How many benign scores certify a budget."""

from dataclasses import dataclass

from guardcal.domain.analysis import questions
from guardcal.domain.errors import InvalidInputError
from guardcal.stats.certificate import (
    FprDistribution,
    allowed_outliers,
    fpr_distribution,
    keep_probability,
    scores_required,
)
from guardcal.stats.transfer import budget_count
from guardcal.text.numbers import counted, exact_percent, percent
from guardcal.text.rates import chance

_TABLE_ROWS = 8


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
