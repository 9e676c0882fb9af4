"""How many samples measure a rate, or a gap between two detectors."""

from dataclasses import dataclass

from guardcal.domain.analysis import questions
from guardcal.domain.errors import InvalidInputError
from guardcal.stats import sample_sizes
from guardcal.stats.rates import rate_of
from guardcal.text.numbers import counted, exact_percent, percent
from guardcal.text.rates import points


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
