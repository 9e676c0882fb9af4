"""The transfer audit: does a threshold hold on a source that it was not calibrated on?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from guardcal.domain.analysis.audits.samples import LabelledRisks, Seed
from guardcal.domain.analysis.questions import LEAST_SHARE, Confidence, Question
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.policy import Flag, mirror
from guardcal.stats.certificate import allowed_outliers, scores_required
from guardcal.stats.rates import Rate, flagged_rate, rate_of
from guardcal.stats.transfer import (
    NO_THRESHOLD,
    budget_count,
    chance_of_as_many,
    held_out_thresholds,
    shuffled_false_alarms,
)
from guardcal.text.numbers import counted, exact_percent
from guardcal.text.rates import p_value, rate_phrase

Rule = Literal["percentile", "certified"]

MOST_SOURCES = 1000


class TransferQuestion(Question):
    budget: float = Field(0.02, ge=LEAST_SHARE, le=0.5)
    confidence: Confidence = 0.95
    rule: Rule = "percentile"
    seed: Seed = 0


@dataclass(frozen=True)
class Fold:
    """One source, measured against a threshold from the `n` benign scores of the others.

    `allowed` of those may lie beyond the threshold: that count is selected, while `fpr` and
    `recall` are measured. `budget_count` is the budget as a count of this source's benign scores.
    Without a threshold, the rates are 0 of 0 and `scores_needed` says what is missing.
    """

    source: str
    n: int
    allowed: int | None
    threshold: float | None
    scores_needed: int
    fpr: Rate
    recall: Rate
    budget_count: int
    over_budget: bool


@dataclass(frozen=True)
class SourceRate(Rate):
    source: str


@dataclass(frozen=True)
class Pooled:
    fpr: Rate
    recall: Rate
    budget_count: int
    folds_over_budget: int


@dataclass(frozen=True)
class Shuffled:
    """The means when benign scores are dealt among the sources at random."""

    shuffles: int
    false_alarms: float
    folds_over_budget: float


@dataclass(frozen=True)
class TransferAudit:
    """`folds` are in order of measured FPR, worst first.

    `permutation_p` tests the false alarms in all. `standout` is the source whose own false alarms
    chance explains least, and `standout_p` tests it, allowing for the number of sources.
    """

    budget: float
    confidence: float
    rule: Rule
    flag: Flag
    seed: int
    folds: list[Fold]
    pooled: Pooled
    worst_fpr: SourceRate | None
    worst_recall: SourceRate | None
    permutation_p: float | None
    shuffled: Shuffled | None
    standout: SourceRate | None
    standout_p: float | None
    sources_differ: bool
    statement: str


def audit_transfer(
    samples: Mapping[str, LabelledRisks], asked: TransferQuestion, flag: Flag
) -> TransferAudit:
    if not 2 <= len(samples) <= MOST_SOURCES:
        raise InvalidInputError(
            f"The transfer audit needs from 2 to {MOST_SOURCES:,} sources with scores; "
            f"found {len(samples):,}."
        )
    # By name, so that the shuffles do not depend on the order in which sources were read.
    samples = dict(sorted(samples.items()))
    folds = _folds(samples, asked, flag)
    pooled = _pool_folds(folds, asked)
    p, shuffled = _permutation_test(samples, folds, asked.seed)
    folds.sort(key=lambda fold: (fold.fpr.rate is None, -(fold.fpr.rate or 0), -fold.fpr.total))
    worst_fpr = _worst({fold.source: fold.fpr for fold in folds}, sign=-1)
    worst_recall = _worst({fold.source: fold.recall for fold in folds}, sign=1)
    standout, standout_p = _standout(folds)
    differ = any(is_significant(each, asked.confidence) for each in (p, standout_p))
    sentences = [
        _describe_worst(worst_fpr, worst_recall, asked.budget),
        _describe_total(pooled, p, shuffled),
        _describe_standout(standout, standout_p, differ),
        describe_missing(folds, asked),
    ]
    return TransferAudit(
        budget=asked.budget,
        confidence=asked.confidence,
        rule=asked.rule,
        flag=flag,
        seed=asked.seed,
        folds=folds,
        pooled=pooled,
        worst_fpr=worst_fpr,
        worst_recall=worst_recall,
        permutation_p=p,
        shuffled=shuffled,
        standout=standout,
        standout_p=standout_p,
        sources_differ=differ,
        statement=" ".join(filter(None, sentences)),
    )


def allowed_by_rule(n: int, asked: TransferQuestion) -> int | None:
    if asked.rule == "certified":
        return allowed_outliers(n, asked.budget, asked.confidence)
    return budget_count(n, asked.budget) if n else None


def _folds(samples: Mapping[str, LabelledRisks], asked: TransferQuestion, flag: Flag) -> list[Fold]:
    benign = [sample.benign for sample in samples.values()]
    total = sum(map(len, benign))
    allowed = [allowed_by_rule(total - len(own), asked) for own in benign]
    cuts = held_out_thresholds(benign, np.array([_as_index(k) for k in allowed]))
    least = scores_required(asked.budget, asked.confidence) if asked.rule == "certified" else 1
    folds = []
    for (source, sample), k, cut in zip(samples.items(), allowed, cuts, strict=True):
        n = total - len(sample.benign)
        fpr, recall = (
            rate_of(0, 0) if cut is None else flagged_rate(risks, cut, asked.confidence)
            for risks in (sample.benign, sample.attacks)
        )
        threshold = None if cut is None else mirror(cut, flag)
        spare = budget_count(len(sample.benign), asked.budget)
        folds.append(
            Fold(source, n, k, threshold, max(least - n, 0), fpr, recall, spare, fpr.count > spare)
        )
    return folds


def _as_index(allowed: int | None) -> int:
    return NO_THRESHOLD if allowed is None else allowed


def _pool_folds(folds: list[Fold], asked: TransferQuestion) -> Pooled:
    fpr, recall = (
        rate_of(sum(r.count for r in rates), sum(r.total for r in rates), asked.confidence)
        for rates in ([fold.fpr for fold in folds], [fold.recall for fold in folds])
    )
    over = sum(fold.over_budget for fold in folds)
    return Pooled(fpr, recall, budget_count(fpr.total, asked.budget), over)


def _permutation_test(
    samples: Mapping[str, LabelledRisks], folds: list[Fold], seed: int
) -> tuple[float | None, Shuffled | None]:
    if not any(fold.fpr.total for fold in folds):
        return None, None
    alarms = shuffled_false_alarms(
        [sample.benign for sample in samples.values()],
        np.array([_as_index(fold.allowed) for fold in folds]),
        np.random.default_rng(seed),
    )
    totals = alarms.sum(axis=1)
    over = np.sum(alarms > [fold.budget_count for fold in folds], axis=1)
    # The real deal counts as one of the shuffles, so p is never 0.
    as_many = int(np.sum(totals >= sum(fold.fpr.count for fold in folds))) + 1
    return as_many / (len(totals) + 1), Shuffled(
        len(totals), totals.mean().item(), over.mean().item()
    )


def _standout(folds: list[Fold]) -> tuple[SourceRate | None, float | None]:
    """In the total, a large source with few false alarms hides a small one with many."""
    chances = [
        (chance_of_as_many(fold.fpr.count, fold.fpr.total, fold.n, fold.allowed), fold)
        for fold in folds
        if fold.allowed is not None and fold.fpr.total
    ]
    if not chances:
        return None, None
    least, fold = min(chances, key=lambda pair: pair[0])
    return SourceRate(**vars(fold.fpr), source=fold.source), min(least * len(chances), 1.0)


def is_significant(p: float | None, confidence: float) -> bool:
    """There are two tests, so each gets half of the risk of a false finding."""
    return p is not None and p <= (1 - confidence) / 2


def _worst(rates: Mapping[str, Rate], sign: int) -> SourceRate | None:
    """The lowest of sign * rate; among equals, the one with the most evidence."""
    measured = (SourceRate(**vars(r), source=name) for name, r in rates.items() if r.total)
    return min(measured, key=lambda r: (sign * r.count / r.total, -r.total), default=None)


def _describe_worst(fpr: SourceRate | None, recall: SourceRate | None, budget: float) -> str:
    sentences = []
    if fpr:
        sentences.append(
            f"At worst, a threshold from the other sources flags "
            f"{rate_phrase(fpr, 'benign scores')}, on {fpr.source}, where a "
            f"{exact_percent(budget)} budget allows {budget_count(fpr.total, budget):,}."
        )
    if recall:
        sentences.append(
            f"Its lowest recall is {rate_phrase(recall, 'attacks')}, on {recall.source}."
        )
    return " ".join(sentences)


def _describe_total(pooled: Pooled, p: float | None, shuffled: Shuffled | None) -> str:
    if p is None or shuffled is None:
        return ""
    return (
        f"The folds raise {counted(pooled.fpr.count, 'false alarm')} in all, against "
        f"{shuffled.false_alarms:,.1f} with the sources shuffled (p {p_value(p, '= ')})."
    )


def _describe_standout(standout: SourceRate | None, p: float | None, differ: bool) -> str:
    if standout is None or p is None:
        return ""
    conclusion = (
        "The sources differ: calibrate each on its own traffic."
        if differ
        else "Chance could explain both, which does not show that the threshold transfers."
    )
    return (
        f"The source that stands out most is {standout.source}, with {standout.count:,} of "
        f"{standout.total:,} flagged (p {p_value(p, '= ')}). {conclusion}"
    )


def describe_missing(folds: list[Fold], asked: TransferQuestion) -> str:
    short = [fold for fold in folds if fold.threshold is None]
    if not short:
        return ""
    which = "any fold" if len(short) == len(folds) else f"{len(short):,} of {len(folds):,} folds"
    if asked.rule == "percentile":
        return f"There is no threshold for {which}: the other sources have no benign scores."
    sizes = sorted({fold.n for fold in short})
    have = f"{sizes[0]:,}" if len(sizes) == 1 else f"{sizes[0]:,} to {sizes[-1]:,}"
    return (
        f"The certified rule cannot certify {which}: the other sources give {have} benign scores, "
        f"and {exact_percent(asked.budget)} at {exact_percent(asked.confidence)} confidence "
        f"takes {short[0].n + short[0].scores_needed:,}."
    )
