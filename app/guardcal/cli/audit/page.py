"""The report as one HTML file that loads nothing from anywhere."""

import base64
import hashlib
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from guardcal.cli.audit.tables import tables
from guardcal.domain.analysis.audits.detector import AuditQuestion
from guardcal.domain.analysis.audits.report import Report
from guardcal.domain.errors import InvalidInputError
from guardcal.stats.rates import Rate
from guardcal.text.numbers import exact_percent

Plot = dict[str, Any]


def write_page(path: Path, name: str, report: Report, asked: AuditQuestion) -> None:
    environment = Environment(
        loader=PackageLoader(__package__, "assets"), autoescape=True, undefined=StrictUndefined
    )
    style = _asset("cli/audit/assets/report.css")
    script = _asset("web/dashboard/static/vendor/chart.umd.min.js") + _asset(
        "cli/audit/assets/report.js"
    )
    page = environment.get_template("report.html").render(
        name=name,
        report=report,
        asked=asked,
        tables=list(tables(report, asked)),
        plots=_plots(report, asked),
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'",
        exact_percent=exact_percent,
    )
    try:
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from error


def _asset(path: str) -> str:
    return files("guardcal").joinpath(path).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"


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
