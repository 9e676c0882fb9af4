"""Every detector audited and compared, with a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from guardcal.domain.analysis.audits.detector import (
    AuditQuestion,
    DetectorAudit,
    Headline,
    audit_detector,
)
from guardcal.domain.analysis.audits.samples import LabelledRisks
from guardcal.stats.rates import Rate
from guardcal.text.audits import (
    contents,
    findings,
    joined,
    limits,
    not_compared,
    on_benign_alone,
    transfer_caution,
)
from guardcal.text.numbers import exact_percent
from guardcal.text.rates import rate_phrase, short_percent


@dataclass(frozen=True)
class Report:
    """`best` is the detector whose lead the data supports, if there is one.

    `question` is what `statement` answers. `contents` says what was audited, and what was not.
    """

    best: str | None
    question: str
    statement: str
    findings: list[str]
    limits: list[str]
    contents: list[str]
    detectors: list[DetectorAudit]


def audit_all(detectors: Mapping[str, Mapping[str, LabelledRisks]], asked: AuditQuestion) -> Report:
    asked.check_order()
    audits = [audit_detector(name, detectors[name], asked) for name in sorted(detectors)]
    audits.sort(key=lambda audit: -(audit.headline.recall.rate or 0) if audit.headline else 1)
    audits = _ranked(audits)
    if any(audit.default_cutoff.recall.total and audit.constant_score is None for audit in audits):
        question, (best, statement) = "Which detector to trust", _verdict(audits, asked)
        statement = " ".join([statement, *not_compared(audits)])
    else:
        question, best, statement = "Which threshold to use", None, on_benign_alone(audits, asked)
    unknown = limits(audits, _unranked(audits), asked)
    return Report(
        best,
        question,
        statement,
        list(findings(audits, asked)),
        list(unknown),
        list(contents(detectors)),
        audits,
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


def _unranked(audits: list[DetectorAudit]) -> list[str]:
    if len(_headlines(audits)) < 2 or not _comparable(audits):
        return []
    return [audit.detector for audit in audits if audit.headline and audit.rank is None]


def _verdict(audits: list[DetectorAudit], asked: AuditQuestion) -> tuple[str | None, str]:
    headlines = _headlines(audits)
    if not headlines:
        return None, "This data cannot say which detector to trust, since no recall is known."
    if not _comparable(audits):
        return None, "No detector is ranked, because they were not tested on the same sources."
    (name, lead), *others = headlines.items()
    where = (
        f" on {lead.source}, the source where its recall is lowest" if audits[0].transfer else ""
    )
    catches = (
        f"Calibrated to a {exact_percent(asked.budget)} budget, {name} catches "
        f"{rate_phrase(lead.recall, 'attacks')}{where}."
    )
    if not others:
        return None, catches + " There is no other detector to compare it with." * (len(audits) < 2)
    if close := [other for other, h in others if _overlap(h.recall, lead.recall)]:
        return None, f"No detector is clearly best. {catches} That overlaps with {joined(close)}."
    if close := [other for other, h in others if _overlap(h.grouped, lead.grouped)]:
        return None, (
            f"No detector is clearly best. {catches} Once related attacks are counted as "
            f"related, that overlaps with {joined(close)}."
        )
    among = f" of the {len(headlines):,} that could be compared" * (len(headlines) < len(audits))
    opening = (
        f"Trust {name} most{among}."
        if lead.recall.count * 2 > lead.recall.total
        else f"Trust none{among or ' of these'} alone: even {name} can miss half of the attacks "
        "or more."
    )
    second, runner_up = others[0]
    return name, (
        f"{opening} {catches}{transfer_caution(audits[0], asked)} The next best detector, "
        f"{second}, catches {short_percent(runner_up.recall.rate or 0)}."
    )
