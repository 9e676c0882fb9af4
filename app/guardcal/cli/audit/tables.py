"""The report's tables, the same in a terminal and on the page."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from guardcal.domain.analysis.audits.detector import AuditQuestion, Calibrated
from guardcal.domain.analysis.audits.report import Report
from guardcal.domain.analysis.audits.transfer import Fold
from guardcal.stats.rates import Rate
from guardcal.text.numbers import exact_percent, number, percent
from guardcal.text.rates import p_value, points, short_percent, span


@dataclass(frozen=True)
class Figure:
    """A cell with a number to read first, and the detail behind it."""

    value: str
    detail: str
    alarming: bool = False

    def __str__(self) -> str:
        return f"{self.value} {self.detail}"


Row = list[str | Figure]


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    note: str
    headers: list[str]
    rows: list[Row]
    keys: int = 1
    """How many of the first columns say what a row is about."""


def rate_figure(rate: Rate, alarming: bool = False) -> str | Figure:
    """Such as "65% [43-82%] 13/20"."""
    if rate.rate is None:
        return "-"
    detail = f"[{span(rate.low, rate.high)}] {rate.count:,}/{rate.total:,}"
    return Figure(short_percent(rate.rate), detail, alarming)


def tables(report: Report, asked: AuditQuestion) -> Iterator[Table]:
    for build in (_recall, _certified, _false_alarms, _cutoff, _percentile, _rules, _folds):
        if (table := build(report, asked)).rows:
            yield _without_unknown_recall(table)


def _without_unknown_recall(table: Table) -> Table:
    kept = [
        place
        for place, header in enumerate(table.headers)
        if header != "Attacks caught" or any(row[place] != "-" for row in table.rows)
    ]
    rows = [[row[place] for place in kept] for row in table.rows]
    return replace(table, headers=[table.headers[place] for place in kept], rows=rows)


def _recall(report: Report, asked: AuditQuestion) -> Table:
    return Table(
        "recall",
        "Lowest recall on any source",
        f"Thresholds follow the {asked.rule} rule at a {exact_percent(asked.budget)} budget, and "
        "come from the other sources where there are any. Brackets hold "
        f"{exact_percent(asked.confidence)} intervals; detectors that overlap get no rank.",
        ["Detector", "Rank", "Attacks caught", "Lowest on"],
        [
            [a.detector, str(a.rank or "-"), rate_figure(a.headline.recall), a.headline.source]
            for a in report.detectors
            if a.headline
        ],
    )


def _false_alarms(report: Report, asked: AuditQuestion) -> Table:
    return Table(
        "false_alarms",
        "False alarms on an unseen source",
        "Each source is measured against a threshold from the others. One p tests the source "
        "that stands out most, and the other the total against shuffled sources. The sources "
        f"differ if either is {(1 - asked.confidence) / 2:.2g} or less; a large p proves nothing.",
        [
            "Detector",
            "Highest rate on",
            "Flagged there",
            "p, one source",
            "Flagged in all",
            "By chance",
            "p, total",
        ],
        [
            [
                audit.detector,
                transfer.worst_fpr.source,
                rate_figure(transfer.worst_fpr),
                p_value(transfer.standout_p),
                rate_figure(transfer.pooled.fpr),
                f"{transfer.shuffled.false_alarms:,.1f}",
                f"{transfer.permutation_p:.2g}",
            ]
            for audit in report.detectors
            if (transfer := audit.transfer) and transfer.worst_fpr and transfer.shuffled
            if transfer.standout_p is not None
        ],
    )


def _cutoff(report: Report, asked: AuditQuestion) -> Table:
    return Table(
        "cutoff",
        f"The default cutoff of {asked.cutoff:.15g}",
        f"What flagging every score {asked.flag} {asked.cutoff:.15g} does, with no calibration.",
        ["Detector", "Attacks caught", "Benign flagged"],
        [
            [a.detector, rate_figure(a.default_cutoff.recall), rate_figure(a.default_cutoff.fpr)]
            for a in report.detectors
        ],
    )


def _certified(report: Report, asked: AuditQuestion) -> Table:
    found = {audit.detector: audit.certified for audit in report.detectors}
    return _thresholds("certified", "Certified on all sources", found, asked)


def _percentile(report: Report, asked: AuditQuestion) -> Table:
    found = {
        audit.detector: audit.calibrated
        for audit in report.detectors
        if asked.rule == "percentile" and audit.constant_score is None
    }
    return _thresholds("calibrated", "The percentile rule on all sources", found, asked)


def _thresholds(
    name: str, title: str, thresholds: dict[str, Calibrated | None], asked: AuditQuestion
) -> Table:
    return Table(
        name,
        title,
        "The benign scores chose these thresholds, so they cannot also measure them. The bound is "
        f"what their number earns at {exact_percent(asked.confidence)} confidence, for traffic "
        "like them.",
        ["Detector", "Threshold", "Outliers allowed", "FPR at most", "Attacks caught"],
        [
            [
                detector,
                repr(found.threshold),
                f"{found.allowed:,} of {found.selected_fpr.total:,}",
                percent(found.fpr_upper_bound),
                rate_figure(found.recall),
            ]
            for detector, found in thresholds.items()
            if found
        ],
    )


def _rules(report: Report, asked: AuditQuestion) -> Table:
    return Table(
        "rules",
        f"Outliers allowed: {asked.loose:,} (loose) against {asked.strict:,} (strict)",
        "In points of recall. The decision holds the gain expected over redrawn calibration sets "
        f"against a margin of {points(asked.margin, 15)}. The last column is how much the strict "
        "rule's recall varies between such sets, by the bootstrap and by m-out-of-n; both are "
        "floors.",
        ["Detector", "Decision", "Gain here", "Expected gain", "Strict rule's SD"],
        [
            [
                audit.detector,
                rules.decision,
                _in_points(rules.difference.rate),
                Figure(
                    _in_points(rules.expected_gap),
                    f"[{_in_points(rules.low)}-{_in_points(rules.high)}]",
                ),
                f"{_in_points(rules.strict_recall_sd)} / "
                f"{_in_points(rules.m_out_of_n.strict_recall_sd)}",
            ]
            for audit in report.detectors
            if (rules := audit.rules)
        ],
    )


def _in_points(share: float | None) -> str:
    return "-" if share is None else f"{share * 100:.1f}"


def _folds(report: Report, asked: AuditQuestion) -> Table:
    return Table(
        "folds",
        "Every fold",
        "The highest false-alarm rate first. Budget is how many of that source's benign scores "
        "may be flagged.",
        ["Detector", "Source", "Benign flagged", "Budget", "Attacks caught", "Threshold"],
        [
            ["" if place else audit.detector, *_fold(fold)]
            for audit in report.detectors
            if audit.transfer
            for place, fold in enumerate(audit.transfer.folds)
        ],
        keys=2,
    )


def _fold(fold: Fold) -> Row:
    return [
        fold.source,
        rate_figure(fold.fpr, fold.over_budget),
        f"{fold.budget_count:,}{', broken' if fold.over_budget else ''}",
        rate_figure(fold.recall),
        f"needs {fold.scores_needed:,} more" if fold.threshold is None else number(fold.threshold),
    ]
