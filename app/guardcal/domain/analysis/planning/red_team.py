"""How many cases rule a behaviour out."""

from dataclasses import dataclass

from guardcal.domain.analysis import questions
from guardcal.domain.errors import InvalidInputError
from guardcal.stats import sample_sizes
from guardcal.stats.certificate import scores_required
from guardcal.stats.rates import rate_of
from guardcal.text.numbers import counted, exact_percent, percent
from guardcal.text.rates import chance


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
    sentences = []
    missed = spurious = None
    if rate is not None:
        missed = sample_sizes.miss_probability(rate, distinct)
        sentences.append(
            f"Ruling out a behaviour that shows in {exact_percent(rate)} of cases takes "
            f"{counted(needed or 0, 'distinct case')}. With {distinct:,}, the chance of missing "
            f"it is {chance(missed)}."
        )
    sentences.append(clean_run_statement(distinct, confidence))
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
