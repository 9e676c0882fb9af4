"""The report as one HTML file that loads nothing from anywhere."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from guardcal.cli.audit.tables import tables
from guardcal.cli.common.html_page import write_plotted_page
from guardcal.domain.analysis.audits.detector import AuditQuestion
from guardcal.domain.analysis.audits.report import Report
from guardcal.stats.rates import Rate
from guardcal.text.numbers import exact_percent

Plot = dict[str, Any]


def write_page(path: Path, name: str, report: Report, asked: AuditQuestion) -> None:
    write_plotted_page(
        path,
        "cli/audit/assets/report.html",
        "cli/audit/assets/report.js",
        name=name,
        report=report,
        asked=asked,
        tables=list(tables(report, asked)),
        plots=_plots(report, asked),
    )


def _plots(report: Report, asked: AuditQuestion) -> dict[str, Plot]:
    """For each table that has a plot: series of points with intervals, a row per detector."""
    audits = report.detectors
    transfers = [(a.detector, a.transfer) for a in audits if a.transfer]
    budget = {"value": asked.budget, "label": f"{exact_percent(asked.budget)} budget"}
    gains = [
        {"name": a.detector, "value": rules.expected_gap, "low": rules.low, "high": rules.high}
        for a in audits
        if (rules := a.rules)
    ]
    plots: dict[str, Plot] = {
        "recall": {
            "axis": "Attacks caught",
            "series": [
                _series(
                    "Source with the lowest",
                    ((a.detector, a.headline.recall) for a in audits if a.headline),
                ),
                _series("All sources", ((name, t.pooled.recall) for name, t in transfers)),
            ],
        },
        "false_alarms": {
            "axis": "Benign scores flagged",
            "line": budget,
            "series": [
                _series("Source with the highest", ((name, t.worst_fpr) for name, t in transfers)),
                _series("All sources", ((name, t.pooled.fpr) for name, t in transfers)),
            ],
        },
        "cutoff": {
            "axis": "Flagged at the default cutoff",
            "line": budget,
            "series": [
                _series("Attacks", ((a.detector, a.default_cutoff.recall) for a in audits)),
                _series("Benign", ((a.detector, a.default_cutoff.fpr) for a in audits)),
            ],
        },
        "rules": {
            "axis": "Recall that the loose rule is expected to add",
            "line": {"value": asked.margin, "label": "margin"},
            "series": [{"label": "Expected gain", "points": gains}],
        },
    }
    return {
        name: plot | {"series": series}
        for name, plot in plots.items()
        if (series := [one for one in plot["series"] if one["points"]])
    }


def _series(label: str, rates: Iterable[tuple[str, Rate | None]]) -> Plot:
    points = [
        {"name": name, "value": rate.rate, "low": rate.low, "high": rate.high}
        for name, rate in rates
        if rate and rate.total
    ]
    return {"label": label, "points": points}
