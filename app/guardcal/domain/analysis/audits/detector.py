"""Both audits for one detector, with what its default cutoff and its calibrated threshold do."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from guardcal.domain.analysis.audits.rules import RulesAudit, RulesQuestion, audit_rules
from guardcal.domain.analysis.audits.samples import LabelledRisks, pool
from guardcal.domain.analysis.audits.transfer import (
    TransferAudit,
    TransferQuestion,
    allowed_by_rule,
    audit_transfer,
)
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.policy import Flag, mirror
from guardcal.stats.certificate import fpr_distribution, nth_largest, scores_required
from guardcal.stats.rates import Rate, flagged_rate, rate_of
from guardcal.stats.redraws import effective_count


class AuditQuestion(TransferQuestion, RulesQuestion):
    flag: Flag = "above"
    cutoff: float = Field(0.5, description="The detector's default threshold.")


@dataclass(frozen=True)
class Cutoff:
    """Both rates are measured: the scores did not choose this threshold."""

    threshold: float
    fpr: Rate
    recall: Rate


@dataclass(frozen=True)
class Calibrated:
    """The rule applied to all the benign scores, which therefore cannot measure its FPR."""

    allowed: int
    threshold: float
    selected_fpr: Rate
    fpr_upper_bound: float
    recall: Rate


@dataclass(frozen=True)
class Headline:
    """The recall that detectors are compared on: the worst fold's, or with one source, its own.

    `grouped` is the same rate over as many independent attacks as its groups are worth.
    """

    source: str
    recall: Rate
    grouped: Rate


@dataclass(frozen=True)
class DetectorAudit:
    """`skipped` says why `transfer` or `rules` is null.

    `certified` is `calibrated` under the service's own rule, whichever rule was asked for.
    `constant_score` is set if every score is that one, attacks included; nothing is then certified.
    """

    detector: str
    rank: int | None
    sources: list[str]
    attack_groups: int
    scores_needed: int
    looks_reversed: bool
    constant_score: float | None
    headline: Headline | None
    default_cutoff: Cutoff
    calibrated: Calibrated | None
    certified: Calibrated | None
    transfer: TransferAudit | None
    rules: RulesAudit | None
    skipped: list[str]


def audit_detector(
    name: str, samples: Mapping[str, LabelledRisks], asked: AuditQuestion
) -> DetectorAudit:
    whole = pool(samples.values())
    transfer, rules, skipped = None, None, []
    try:
        transfer = audit_transfer(samples, asked, asked.flag)
    except InvalidInputError as error:
        skipped.append(str(error))
    try:
        rules = audit_rules(whole, asked, asked.flag)
    except InvalidInputError as error:
        skipped.append(str(error))
    calibrated = _calibrate(whole, asked)
    constant = _constant_score(whole, asked.flag)
    certified = _calibrate(whole, asked.model_copy(update={"rule": "certified"}))
    cut = mirror(asked.cutoff, asked.flag)
    fpr, recall = (flagged_rate(r, cut, asked.confidence) for r in (whole.benign, whole.attacks))
    return DetectorAudit(
        detector=name,
        rank=None,
        sources=sorted(samples),
        attack_groups=whole.group_count(),
        scores_needed=max(scores_required(asked.budget, asked.confidence) - len(whole.benign), 0),
        looks_reversed=_looks_reversed(whole),
        constant_score=constant,
        headline=_headline(samples, transfer, calibrated, asked),
        default_cutoff=Cutoff(asked.cutoff, fpr, recall),
        calibrated=calibrated,
        certified=certified if constant is None else None,
        transfer=transfer,
        rules=rules,
        skipped=skipped,
    )


def _constant_score(whole: LabelledRisks, flag: Flag) -> float | None:
    risks = np.concatenate([whole.benign, whole.attacks])
    same = len(risks) > 1 and risks.min() == risks.max()
    return mirror(float(risks[0]), flag) if same else None


def _looks_reversed(whole: LabelledRisks) -> bool:
    if not (len(whole.attacks) and len(whole.benign)):
        return False
    attack, benign = (
        nth_largest(risks, len(risks) // 2) for risks in (whole.attacks, whole.benign)
    )
    return attack < benign


def _calibrate(whole: LabelledRisks, asked: AuditQuestion) -> Calibrated | None:
    n = len(whole.benign)
    allowed = allowed_by_rule(n, asked)
    if allowed is None:
        return None
    cut = nth_largest(whole.benign, allowed)
    return Calibrated(
        allowed=allowed,
        threshold=mirror(cut, asked.flag),
        selected_fpr=flagged_rate(whole.benign, cut, asked.confidence),
        fpr_upper_bound=fpr_distribution(n, allowed, asked.confidence).upper_bound,
        recall=flagged_rate(whole.attacks, cut, asked.confidence),
    )


def _headline(
    samples: Mapping[str, LabelledRisks],
    transfer: TransferAudit | None,
    calibrated: Calibrated | None,
    asked: AuditQuestion,
) -> Headline | None:
    if transfer and transfer.worst_recall:
        source = transfer.worst_recall.source
        threshold = next(fold.threshold for fold in transfer.folds if fold.source == source)
    elif len(samples) == 1 and calibrated and calibrated.recall.total:
        source, threshold = next(iter(samples)), calibrated.threshold
    else:
        return None
    assert threshold is not None
    caught = samples[source].attacks > mirror(threshold, asked.flag)
    worth = round(effective_count(caught, samples[source].groups()))
    return Headline(
        source,
        recall=rate_of(int(caught.sum()), len(caught), asked.confidence),
        grouped=rate_of(round(caught.mean() * worth), worth, asked.confidence),
    )
