"""Every detector audited and compared, with the conclusions in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from guardcal.domain.audits.detector import AuditQuestion, DetectorAudit, Headline, audit_detector
from guardcal.domain.audits.samples import Sample
from guardcal.domain.audits.transfer import describe_missing, sources_differ
from guardcal.domain.rate_wording import rate_phrase, short_percent
from guardcal.domain.wording import counted, exact_percent, percent
from guardcal.stats.certificate import scores_required
from guardcal.stats.rates import Rate

_NAMES_LISTED = 8


@dataclass(frozen=True)
class Report:
    """`best` is the detector whose lead the data supports, if there is one."""

    best: str | None
    statement: str
    findings: list[str]
    limits: list[str]
    detectors: list[DetectorAudit]


def audit_all(detectors: Mapping[str, Mapping[str, Sample]], asked: AuditQuestion) -> Report:
    asked.check_order()
    audits = [audit_detector(name, detectors[name], asked) for name in sorted(detectors)]
    audits.sort(key=lambda audit: -(audit.headline.recall.rate or 0) if audit.headline else 1)
    audits = _ranked(audits)
    best, statement = _verdict(audits, asked)
    return Report(
        best, statement, list(_findings(audits, asked)), list(_limits(audits, asked)), audits
    )


def _headlines(audits: Sequence[DetectorAudit]) -> dict[str, Headline]:
    return {audit.detector: audit.headline for audit in audits if audit.headline}


def _comparable(audits: Sequence[DetectorAudit]) -> bool:
    """A detector that was spared the hardest source would otherwise come first."""
    tested = {
        frozenset(fold.source for fold in audit.transfer.folds if fold.recall.total)
        if audit.transfer
        else frozenset(audit.sources)
        for audit in audits
        if audit.headline
    }
    return len(tested) == 1


def _overlap(a: Rate, b: Rate) -> bool:
    return a.low <= b.high and b.low <= a.high


def _ranked(audits: list[DetectorAudit]) -> list[DetectorAudit]:
    recalls = [headline.recall for headline in _headlines(audits).values()]
    if len(recalls) < 2 or not _comparable(audits):
        return audits
    alone = [sum(_overlap(recall, other) for other in recalls) == 1 for recall in recalls]
    return [
        replace(audit, rank=place + 1) if audit.headline and alone[place] else audit
        for place, audit in enumerate(audits)
    ]


def _verdict(audits: list[DetectorAudit], asked: AuditQuestion) -> tuple[str | None, str]:
    headlines = _headlines(audits)
    if not headlines:
        attacks = any(audit.default_cutoff.recall.total for audit in audits)
        cause = (
            "there are too few benign scores for a threshold"
            if attacks
            else "no score is labelled attack"
        )
        return None, f"This data cannot say which detector to trust: {cause}, so recall is unknown."
    if not _comparable(audits):
        return None, "No detector is ranked, because they were not tested on the same sources."
    (name, lead), *others = headlines.items()
    where = f" on its worst source, {lead.source}" if audits[0].transfer else ""
    catches = (
        f"Calibrated to a {exact_percent(asked.budget)} budget, {name} catches "
        f"{rate_phrase(lead.recall, 'attacks')}{where}."
    )
    if not others:
        return None, f"{catches} There is no other detector to compare it with."
    if close := [other for other, h in others if _overlap(h.recall, lead.recall)]:
        return None, f"No detector is clearly best. {catches} That overlaps with {_names(close)}."
    if close := [other for other, h in others if _overlap(h.grouped, lead.grouped)]:
        return None, (
            f"No detector is clearly best. {catches} Once related attacks are counted as "
            f"related, that overlaps with {_names(close)}."
        )
    opening = (
        f"Trust {name} most."
        if lead.recall.count * 2 > lead.recall.total
        else f"Trust none of these alone: the best, {name}, can miss half of the attacks or more."
    )
    second, runner_up = others[0]
    return name, (
        f"{opening} {catches}{_caution(audits[0], asked)} The next best detector, {second}, "
        f"catches {short_percent(runner_up.recall.rate or 0)}."
    )


def _caution(audit: DetectorAudit, asked: AuditQuestion) -> str:
    worst = audit.transfer.worst_fpr if audit.transfer else None
    if worst is None or worst.low <= asked.budget:
        return ""
    return (
        f" Do not carry its threshold to new traffic: set on the other sources, it flags "
        f"{rate_phrase(worst, 'benign scores')} on {worst.source}."
    )


def _findings(audits: list[DetectorAudit], asked: AuditQuestion) -> Iterator[str]:
    if backwards := [audit.detector for audit in audits if audit.looks_reversed]:
        yield (
            f"The typical attack looks safer than the typical benign score to {_names(backwards)}. "
            f"Check the labels, and that risky scores lie {asked.flag} the threshold."
        )
    yield from _transfer_findings(audits, asked)
    cutoff = f"The default cutoff of {asked.cutoff:.15g}"
    if noisy := [a.detector for a in audits if a.default_cutoff.fpr.low > asked.budget]:
        yield f"{cutoff} clearly breaks the budget for {_names(noisy)}."
    for audit in audits[:1]:
        default, calibrated = audit.default_cutoff.recall, audit.calibrated
        if calibrated and default.high < calibrated.recall.low:
            yield (
                f"{cutoff} wastes {audit.detector}: it catches {default.count:,} of "
                f"{default.total:,} attacks, where a calibrated threshold catches "
                f"{calibrated.recall.count:,}."
            )
    yield from _rules_findings(audits, asked)


def _rules_findings(audits: list[DetectorAudit], asked: AuditQuestion) -> Iterator[str]:
    rules = {audit.detector: audit.rules for audit in audits if audit.rules}
    change = f"Allowing {counted(asked.loose, 'outlier')} in place of {asked.strict:,}"
    if names := [name for name, found in rules.items() if found.decision == "loose"]:
        bound = max(rules[name].loose.certified_fpr.upper_bound for name in names)
        price = f", but could flag {percent(bound)} of benign traffic" * (bound > asked.budget)
        yield f"{change} buys a worthwhile gain in recall for {_names(names)}{price}."
    if names := [name for name, found in rules.items() if found.decision == "strict"]:
        yield f"{change} buys no worthwhile gain in recall for {_names(names)}."


def _transfer_findings(audits: list[DetectorAudit], asked: AuditQuestion) -> Iterator[str]:
    transfers = {a.detector: a.transfer for a in audits if a.transfer and a.transfer.shuffled}
    if not transfers:
        return
    pooled = [transfer.pooled for transfer in transfers.values()]
    shuffled = [transfer.shuffled for transfer in transfers.values() if transfer.shuffled]
    folds = sum(fold.fpr.total > 0 for transfer in transfers.values() for fold in transfer.folds)
    yield (
        f"On a source that they had not seen, {sum(p.folds_over_budget for p in pooled):,} of "
        f"{counted(folds, 'threshold')} broke the budget, and "
        f"{sum(p.fpr.count for p in pooled):,} of {sum(p.fpr.total for p in pooled):,} benign "
        f"scores were flagged. Chance alone would give about "
        f"{sum(s.folds_over_budget for s in shuffled):,.0f} and "
        f"{sum(s.false_alarms for s in shuffled):,.0f}."
    )
    if names := [n for n, t in transfers.items() if sources_differ(t.permutation_p, t.confidence)]:
        yield (
            f"The sources differ by more than chance for {_names(names)}: calibrate each source "
            "on its own traffic."
        )


def _limits(audits: list[DetectorAudit], asked: AuditQuestion) -> Iterator[str]:
    yield from dict.fromkeys(filter(None, (_too_few(audit, asked) for audit in audits)))
    yield from dict.fromkeys(
        filter(None, (describe_missing(a.transfer.folds, asked) for a in audits if a.transfer))
    )
    if len(headlines := _headlines(audits)) > 1 and _comparable(audits):
        unranked = [a.detector for a in audits if a.detector in headlines and a.rank is None]
        if unranked:
            yield f"How to rank {_names(unranked)}: their intervals overlap."
    if names := [a.detector for a in audits if a.rules and a.rules.decision == "inconclusive"]:
        yield (
            f"Whether allowing {counted(asked.loose, 'outlier')} in place of {asked.strict:,} is "
            f"worthwhile for {_names(names)}."
        )
    yield from dict.fromkeys(
        f"How precise each recall is: the {total:,} attacks fall into only "
        f"{counted(audit.attack_groups, 'group')}, so the intervals may be too narrow. The verdict "
        "and the rules audit allow for the groups."
        for audit in audits
        if audit.attack_groups < (total := audit.default_cutoff.recall.total)
    )
    yield from dict.fromkeys(reason for audit in audits for reason in audit.skipped)
    yield "Anything about traffic or attacks unlike these. Attackers adapt; a test suite does not."


def _too_few(audit: DetectorAudit, asked: AuditQuestion) -> str | None:
    promise = f"That a threshold keeps the {exact_percent(asked.budget)} budget"
    sure = f"{exact_percent(asked.confidence)} confidence"
    scores = counted(audit.default_cutoff.fpr.total, "benign score")
    if audit.scores_needed:
        return (
            f"{promise}. Certifying it at {sure} takes "
            f"{scores_required(asked.budget, asked.confidence):,} benign scores, not "
            f"{audit.default_cutoff.fpr.total:,}."
        )
    if audit.calibrated and audit.calibrated.fpr_upper_bound > asked.budget:
        return (
            f'{promise} under the percentile rule: with {scores} it earns only "at most '
            f'{percent(audit.calibrated.fpr_upper_bound)}" at {sure}. The certified rule keeps it.'
        )
    return None


def _names(names: Sequence[str]) -> str:
    if len(names) > _NAMES_LISTED:
        names = [*names[: _NAMES_LISTED - 1], f"{len(names) - _NAMES_LISTED + 1:,} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
