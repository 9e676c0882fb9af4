"""What the audits of a file show, and what they cannot, in plain words."""

from collections.abc import Iterator, Sequence

from guardcal.domain.analysis.audits.detector import AuditQuestion, DetectorAudit
from guardcal.domain.analysis.audits.transfer import describe_missing, sources_differ
from guardcal.stats.certificate import scores_required
from guardcal.text.numbers import counted, exact_percent, percent
from guardcal.text.rates import rate_phrase

_NAMES_LISTED = 8


def findings(audits: list[DetectorAudit], asked: AuditQuestion) -> Iterator[str]:
    if backwards := [audit.detector for audit in audits if audit.looks_reversed]:
        yield (
            f"The typical attack looks safer than the typical benign score to {joined(backwards)}. "
            f"Check the labels, and that risky scores lie {asked.flag} the threshold."
        )
    yield from _transfer_findings(audits, asked)
    cutoff = f"The default cutoff of {asked.cutoff:.15g}"
    if noisy := [a.detector for a in audits if a.default_cutoff.fpr.low > asked.budget]:
        yield f"{cutoff} clearly breaks the budget{_for(noisy, audits)}."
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
        yield f"{change} buys a worthwhile gain in recall{_for(names, audits)}{price}."
    if names := [name for name, found in rules.items() if found.decision == "strict"]:
        yield f"{change} buys no worthwhile gain in recall{_for(names, audits)}."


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
    worst = {name: t.worst_fpr for name, t in transfers.items() if t.worst_fpr}
    name = max(worst, key=lambda name: worst[name].low)
    if worst[name].low > asked.budget:
        yield (
            f"The worst source{_for([name], audits)} is {worst[name].source}: a threshold from the "
            f"others flags {rate_phrase(worst[name], 'benign scores')}."
        )
    if names := [n for n, t in transfers.items() if sources_differ(t.permutation_p, t.confidence)]:
        yield (
            f"The sources differ by more than chance{_for(names, audits)}: calibrate each source "
            "on its own traffic."
        )


def limits(audits: list[DetectorAudit], unranked: list[str], asked: AuditQuestion) -> Iterator[str]:
    yield from dict.fromkeys(filter(None, (_too_few(audit, asked) for audit in audits)))
    yield from dict.fromkeys(
        filter(None, (describe_missing(a.transfer.folds, asked) for a in audits if a.transfer))
    )
    if unranked:
        yield f"How to rank {joined(unranked)}: their intervals overlap."
    if names := [a.detector for a in audits if a.rules and a.rules.decision == "inconclusive"]:
        yield (
            f"Whether allowing {counted(asked.loose, 'outlier')} in place of {asked.strict:,} is "
            f"worthwhile{_for(names, audits)}."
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


def _for(names: Sequence[str], audits: Sequence[DetectorAudit]) -> str:
    """A file's only detector often has no name."""
    return f" for {joined(names)}" if len(audits) > 1 else ""


def joined(names: Sequence[str]) -> str:
    if len(names) > _NAMES_LISTED:
        names = [*names[: _NAMES_LISTED - 1], f"{len(names) - _NAMES_LISTED + 1:,} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
