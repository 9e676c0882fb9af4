"""What the audits of a file show, and what they cannot, in plain words."""

from collections.abc import Iterator, Mapping, Sequence

from guardcal.domain.analysis.audits.detector import AuditQuestion, DetectorAudit
from guardcal.domain.analysis.audits.samples import LabelledRisks
from guardcal.domain.analysis.audits.transfer import describe_missing, is_significant
from guardcal.stats.certificate import scores_required
from guardcal.text.labels import all_the_same
from guardcal.text.numbers import counted, exact_percent, percent
from guardcal.text.rates import p_value, rate_phrase

_NAMES_LISTED = 8
_THRESHOLDS_SPELLED_OUT = 3
"""For more detectors than this, the table is easier to read than sentences."""


def contents(detectors: Mapping[str, Mapping[str, LabelledRisks]]) -> Iterator[str]:
    samples = [pair for sources in detectors.values() for pair in sources.items()]
    sources = sorted({source for source, _ in samples})
    benign = sum(len(sample.benign) for _, sample in samples)
    attacks = sum(len(sample.attacks) for _, sample in samples)
    yield (
        f"{counted(benign, 'benign score')} and {counted(attacks, 'attack score')}, from "
        f"{counted(len(detectors), 'detector')} and {counted(len(sources), 'source')}"
        f"{f': {joined(sources)}' if len(sources) > 1 else ''}."
    )
    attacked = {source for source, sample in samples if len(sample.attacks)}
    if attacked and (spared := [source for source in sources if source not in attacked]):
        yield f"There are no attacks on {joined(spared)}, so recall there is unknown."


def not_compared(audits: list[DetectorAudit]) -> Iterator[str]:
    left_out = [audit for audit in audits if not audit.headline]
    if names := [a.detector for a in left_out if not a.default_cutoff.recall.total]:
        yield f"Left out of the comparison, with no attack scores: {joined(names)}."
    if names := [a.detector for a in left_out if a.default_cutoff.recall.total]:
        yield f"Left out, with too few benign scores for a threshold: {joined(names)}."


def on_benign_alone(audits: list[DetectorAudit], asked: AuditQuestion) -> str:
    """The verdict where no attacks tell detectors apart."""
    if len(audits) <= _THRESHOLDS_SPELLED_OUT:
        sentences = [_certified_threshold(audit, audits, asked) for audit in audits]
    else:
        certified = sum(audit.certified is not None for audit in audits)
        sentences = [
            f"{certified:,} of {len(audits):,} detectors have a certified threshold, each for a "
            f"{exact_percent(asked.budget)} budget of its own; the table gives them."
        ]
    if not any(audit.default_cutoff.recall.total for audit in audits):
        sentences.append("Recall is unknown, since no score is labelled attack.")
    return " ".join(sentences)


def _certified_threshold(
    audit: DetectorAudit, audits: list[DetectorAudit], asked: AuditQuestion
) -> str:
    if audit.constant_score is not None:
        return all_the_same(audit.constant_score, audit.detector if len(audits) > 1 else None)
    whose = _for([audit.detector], audits)
    if audit.certified is None:
        needed = counted(audit.scores_needed, "more benign score")
        return f"A certified threshold{whose} takes {needed}.{transfer_caution(audit, asked)}"
    traffic = "this mix of sources" if len(audit.sources) > 1 else "traffic like this"
    return (
        f"The certified threshold{whose} is {audit.certified.threshold!r}: flagging scores "
        f"{asked.flag} it gives at most {percent(audit.certified.fpr_upper_bound)} false alarms on "
        f"{traffic}, at {exact_percent(asked.confidence)} confidence."
        f"{transfer_caution(audit, asked)}"
    )


def transfer_caution(audit: DetectorAudit, asked: AuditQuestion) -> str:
    """Nothing, or a sentence with a space before it."""
    transfer = audit.transfer
    rates = (transfer.worst_fpr, transfer.standout) if transfer else ()
    worst = max(filter(None, rates), key=lambda rate: rate.low, default=None)
    if worst is None or worst.low <= asked.budget:
        return ""
    return (
        f" Do not carry its threshold to new traffic: set on the other sources, it flags "
        f"{rate_phrase(worst, 'benign scores')} on {worst.source}."
    )


def findings(audits: list[DetectorAudit], asked: AuditQuestion) -> Iterator[str]:
    for audit in audits if len(audits) > 1 else ():
        if audit.constant_score is not None:
            yield all_the_same(audit.constant_score, audit.detector)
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
    standouts = [
        (t.standout_p, name, t.standout)
        for name, t in transfers.items()
        if t.standout and t.standout_p is not None and is_significant(t.standout_p, t.confidence)
    ]
    clearest = sorted(standouts)[:1]
    for p, name, source in clearest:
        yield (
            f"False alarms{_for([name], audits)} stand out from chance on {source.source}: "
            f"{rate_phrase(source, 'benign scores')}, p {p_value(p, '= ')}."
        )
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
    if worst[name].low > asked.budget and worst[name] not in [s for *_, s in clearest]:
        yield (
            f"False alarms{_for([name], audits)} are most frequent on {worst[name].source}: a "
            f"threshold from the others flags {rate_phrase(worst[name], 'benign scores')}."
        )
    if names := [n for n, t in transfers.items() if t.sources_differ]:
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
    for reason in dict.fromkeys(reason for audit in audits for reason in audit.skipped):
        names = [audit.detector for audit in audits if reason in audit.skipped]
        yield reason if len(names) == len(audits) else f"{reason[:-1]}{_for(names, audits)}."
    yield "Anything about traffic or attacks unlike these. Attackers adapt; a test suite does not."


def _too_few(audit: DetectorAudit, asked: AuditQuestion) -> str | None:
    promise = f"That a threshold keeps the {exact_percent(asked.budget)} budget"
    sure = f"{exact_percent(asked.confidence)} confidence"
    scores = counted(audit.default_cutoff.fpr.total, "benign score")
    if audit.constant_score is not None:
        return None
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
