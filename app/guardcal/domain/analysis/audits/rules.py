"""The rules audit: the recall that a looser rule gains over a stricter one."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from guardcal.domain.analysis.audits.samples import LabelledRisks, Seed
from guardcal.domain.analysis.questions import MOST, Confidence, Question
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.policy import Flag, mirror
from guardcal.stats import redraws
from guardcal.stats.arrays import Floats
from guardcal.stats.certificate import FprDistribution, fpr_distribution, nth_largest
from guardcal.stats.rates import Rate, flagged_rate, rate_of
from guardcal.stats.sample_sizes import z_score
from guardcal.text.numbers import counted, exact_percent, percent
from guardcal.text.rates import points

Decision = Literal["loose", "strict", "inconclusive"]


class RulesQuestion(Question):
    strict: int = Field(0, ge=0, le=MOST, description="Outliers that the strict rule allows.")
    loose: int = Field(4, ge=1, le=MOST, description="Outliers that the loose rule allows.")
    margin: float = Field(0.03, ge=0, lt=1, description="The least gain in recall worth having.")
    confidence: Confidence = 0.95
    seed: Seed = 0

    def check_order(self) -> None:
        if self.loose <= self.strict:
            raise InvalidInputError(
                f"loose is {self.loose:,}; it must be more than strict, {self.strict:,}."
            )


@dataclass(frozen=True)
class RuleResult:
    """`recall` is measured on the attacks; `certified_fpr` is what `allowed` of n implies."""

    allowed: int
    threshold: float
    recall: Rate
    certified_fpr: FprDistribution


@dataclass(frozen=True)
class MOutOfN:
    """Spreads extrapolated from smaller redraws; null when there are too few scores for those."""

    strict_recall_sd: float | None
    calibration_sd: float | None


@dataclass(frozen=True)
class RecallGap:
    """The loose rule's recall less the strict rule's, over redrawn calibration sets."""

    expected_gap: float
    low: float
    high: float
    attack_sd: float
    calibration_sd: float
    total_sd: float
    strict_recall_sd: float
    loose_recall_sd: float
    correlation: float | None
    m_out_of_n: MOutOfN


@dataclass(frozen=True)
class RulesAudit(RecallGap):
    """`difference` is the share of attacks that only the loose rule catches, with these scores.

    `expected_gap` is its mean over redrawn calibration sets, from `low` to `high`. Every spread is
    a floor.
    """

    n: int
    attack_groups: int
    margin: float
    confidence: float
    flag: Flag
    seed: int
    strict: RuleResult
    loose: RuleResult
    difference: Rate
    decision: Decision
    statement: str


def audit_rules(sample: LabelledRisks, asked: RulesQuestion, flag: Flag) -> RulesAudit:
    _check_sizes(sample, asked)
    strict, loose = (_apply(sample, k, asked.confidence, flag) for k in (asked.strict, asked.loose))
    discordant = loose.recall.count - strict.recall.count
    gap = _redraw(sample, asked)
    decision: Decision = (
        "loose"
        if gap.low > asked.margin
        else "strict"
        if gap.high < asked.margin
        else "inconclusive"
    )
    return RulesAudit(
        **vars(gap),
        n=len(sample.benign),
        attack_groups=sample.group_count(),
        margin=asked.margin,
        confidence=asked.confidence,
        flag=flag,
        seed=asked.seed,
        strict=strict,
        loose=loose,
        difference=rate_of(discordant, len(sample.attacks), asked.confidence),
        decision=decision,
        statement=_describe(asked, gap, decision, strict, loose),
    )


def _redraw(sample: LabelledRisks, asked: RulesQuestion) -> RecallGap:
    n, rng = len(sample.benign), np.random.default_rng(asked.seed)
    recalls = redraws.recall_by_place(sample.benign, sample.attacks)
    upper, lower = redraws.redraw_places(n, n, asked.strict, asked.loose, rng)
    gaps = recalls[lower] - recalls[upper]
    # Rules that always land on the same tied score are one rule, whatever the attacks.
    ordered = np.sort(sample.benign)[::-1]
    same_rule = np.array_equal(ordered[upper], ordered[lower])
    attack_sd = 0.0 if same_rule else _attack_sd(sample, asked)
    total_sd = math.hypot(attack_sd, redraws.spread(gaps))
    # Redraws understate the gap, so only the interval's upper end needs the unseen tail.
    wider = recalls[lower] - redraws.recalls_with_unseen_tail(ordered, sample.attacks, upper, rng)
    wider_sd = max(math.hypot(attack_sd, redraws.spread(wider)), total_sd)
    z = z_score(asked.confidence)
    return RecallGap(
        expected_gap=float(gaps.mean()),
        low=max(float(gaps.mean()) - z * total_sd, 0.0),
        high=min(float(wider.mean()) + z * wider_sd, 1.0),
        attack_sd=attack_sd,
        calibration_sd=redraws.spread(gaps),
        total_sd=total_sd,
        strict_recall_sd=redraws.spread(recalls[upper]),
        loose_recall_sd=redraws.spread(recalls[lower]),
        correlation=_correlation(recalls[upper], recalls[lower]),
        m_out_of_n=MOutOfN(*redraws.m_out_of_n_sds(recalls, asked.strict, asked.loose, rng)),
    )


def _check_sizes(sample: LabelledRisks, asked: RulesQuestion) -> None:
    asked.check_order()
    if len(sample.benign) <= asked.loose:
        raise InvalidInputError(
            f"The rules audit needs more benign scores than the {asked.loose:,} that the loose "
            f"rule allows; found {len(sample.benign):,}."
        )
    if not len(sample.attacks):
        raise InvalidInputError("The rules audit needs scores labelled attack; found none.")


def _apply(sample: LabelledRisks, allowed: int, confidence: float, flag: Flag) -> RuleResult:
    cut = nth_largest(sample.benign, allowed)
    recall = flagged_rate(sample.attacks, cut, confidence)
    fpr = fpr_distribution(len(sample.benign), allowed, confidence)
    return RuleResult(allowed, mirror(cut, flag), recall, fpr)


def _attack_sd(sample: LabelledRisks, asked: RulesQuestion) -> float:
    """The rules are nested, so a discordant pair is an attack between the two thresholds."""
    upper, lower = (nth_largest(sample.benign, k) for k in (asked.strict, asked.loose))
    discordant = (sample.attacks > lower) & (sample.attacks <= upper)
    worth = redraws.effective_count(discordant, sample.groups())
    return redraws.proportion_sd(float(discordant.mean()), worth)


def _correlation(a: Floats, b: Floats) -> float | None:
    return float(np.corrcoef(a, b)[0, 1]) if redraws.spread(a) and redraws.spread(b) else None


def _describe(
    asked: RulesQuestion,
    gap: RecallGap,
    decision: Decision,
    strict: RuleResult,
    loose: RuleResult,
) -> str:
    low, expected, high = (
        points(round(end, 4), 2) for end in (gap.low, gap.expected_gap, gap.high)
    )
    margin = f"the margin of {points(asked.margin, 15)}"
    conclusion = {
        "loose": f"That is more than {margin}: use the loose rule, if its FPR is acceptable.",
        "strict": (
            f"That is less than {margin}: keep the strict rule, unless benign traffic has rare "
            "scores far beyond these."
        ),
        "inconclusive": f"The data cannot say whether that beats {margin}.",
    }[decision]
    return (
        f"Allowing {counted(asked.loose, 'outlier')} in place of {asked.strict:,} is expected to "
        f"add {expected} of recall ({exact_percent(asked.confidence)} interval {low} to {high}, "
        f"or wider), and raises the FPR bound from "
        f"{percent(strict.certified_fpr.upper_bound)} to "
        f"{percent(loose.certified_fpr.upper_bound)}. {conclusion}"
    )
