"""A backtest as one HTML file that loads nothing from anywhere."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from guardcal.cli.common.html_page import write_plotted_page
from guardcal.domain.analysis.backtest import Backtest, BudgetResult, Compared, ServedAt
from guardcal.domain.policy import Policy
from guardcal.text import backtest as words
from guardcal.text import backtest_tables as tables
from guardcal.text.backtest import BacktestTerms
from guardcal.text.numbers import exact_percent

_MOST_PLOTS = 80
"""A browser draws this many at once. The streams that follow keep their tables."""
_PLOTS_OF_RATES = 3
_EPOCH_DAY = 719_163
"""The ordinal of 1 January 1970. Plots count days from there, on the report's wall clock."""


def write_backtest_page(
    path: Path, name: str, results: Sequence[Backtest], terms: BacktestTerms, notes: list[str]
) -> None:
    worst_first = sorted(results, key=lambda result: -result.fpr.low)
    each = _PLOTS_OF_RATES + (len(results[0].members) or 1) + len(results[0].levels)
    usual = asdict(Policy())
    write_plotted_page(
        path,
        "cli/backtest/assets/backtest.html",
        "cli/backtest/assets/backtest.js",
        "cli/backtest/assets/backtest.css",
        name=name,
        results=worst_first,
        plots=[_plots(result, terms) for result in worst_first[: _MOST_PLOTS // each]],
        terms=terms,
        changed={f: value for f, value in asdict(terms.policy).items() if value != usual[f]},
        notes=notes,
        words=words,
        tables=tables,
    )


def _plots(result: Backtest, terms: BacktestTerms) -> dict[str, Any]:
    days: dict[int, Compared] = {day.day.toordinal() - _EPOCH_DAY: day for day in result.days}
    hours: dict[int, Compared] = {hour.hour: hour for hour in result.hours}
    budget = {"value": terms.policy.budget, "label": f"{exact_percent(terms.policy.budget)} budget"}
    return {
        "days": {"x": "day", "line": budget, "series": _series(days, "fpr", terms)},
        "hours": {"x": "hour", "line": budget, "series": _series(hours, "fpr", terms)},
        "recall": {"x": "day", "series": _series(days, "recall", terms)},
        "thresholds": _threshold_plots(result, terms),
    }


def _threshold_plots(result: Backtest, terms: BacktestTerms) -> dict[str, dict[str, Any]]:
    """By title. Members score on their own scales, and levels are certified at their own times."""
    wanted: dict[str, tuple[BudgetResult, str]] = {
        f"The threshold of {member.detector}": (result, member.detector)
        for member in result.members
    } or {"The threshold": (result, result.detector)}
    wanted |= {
        f"The threshold of level {n}": (level, result.detector)
        for n, level in result.levels.items()
    }
    return {
        title: _threshold_plot(result, budget.thresholds, detector, terms)
        for title, (budget, detector) in wanted.items()
        if budget.fpr.total
    }


def _series(periods: dict[int, Compared], field: str, terms: BacktestTerms) -> list[object]:
    return [
        {
            "label": label,
            "points": [
                {"x": x, "y": rate.rate}
                for x, period in periods.items()
                if (rate := getattr(tables.rates_by_rule(period)[rule], field)) and rate.total
            ],
        }
        for rule, label in enumerate(terms.rules)
    ]


def _threshold_plot(
    result: Backtest, entries: list[ServedAt], detector: str, terms: BacktestTerms
) -> dict[str, Any]:
    def x(time: datetime) -> float:
        local = time.astimezone(terms.zone)
        seconds = local.hour * 3_600 + local.minute * 60 + local.second
        return round(local.toordinal() - _EPOCH_DAY + seconds / 86_400, 5)

    changes = [next(run) for _, run in groupby(entries, lambda entry: entry.threshold_of(detector))]
    turns = [next(run) for _, run in groupby(entries, lambda entry: entry.status == "certified")]
    uncertified = [(result.since, entries[0].at)] + [
        (a.at, b.at) for a, b in pairwise([*turns, entries[-1]]) if a.status != "certified"
    ]
    points = [{"x": x(e.at), "y": e.threshold_of(detector)} for e in (*changes, entries[-1])]
    cutoff = {"value": terms.cutoff, "label": terms.rules[-1]}
    return {
        "x": "time",
        "range": [x(result.since), x(result.until)],
        "series": [{"label": "Threshold served", "points": points}],
        "line": None if terms.cutoff is None else cutoff,
        "shaded": [[x(start), x(end)] for start, end in uncertified],
        "marks": [x(alert.started_at) for alert in result.alerts],
    }
