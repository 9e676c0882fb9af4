"""A backtest's tables, for the terminal and the page alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from guardcal.domain.analysis.backtest import Backtest, Compared, PastAlert, RuleRates
from guardcal.stats.rates import Rate
from guardcal.text.backtest import BacktestTerms, is_over, rounded_duration, share
from guardcal.text.numbers import exact_percent
from guardcal.text.rates import short_percent, span


@dataclass(frozen=True)
class TextTable:
    headers: list[str]
    rows: list[list[str]]


def rates_by_rule(compared: Compared) -> list[RuleRates]:
    return [compared, compared.percentile, *filter(None, [compared.cutoff])]


def _with_interval(rate: Rate | None) -> str:
    return f"{share(rate)} ({span(rate.low, rate.high)})" if rate and rate.total else "-"


def streams_table(results: Sequence[Backtest], terms: BacktestTerms) -> TextTable:
    rows = [
        [
            str(result.name),
            f"{result.scores:,}",
            *(share(rates.fpr) for rates in rates_by_rule(result)),
            share(result.recall),
            short_percent(result.certified_share),
            f"{len(result.alerts):,}",
        ]
        for result in results
    ]
    headers = ["Stream", f"{terms.unit.title()}s", *terms.rules, "Recall", "Certified", "Alerts"]
    return TextTable(headers, rows)


def rules_table(result: Backtest, terms: BacktestTerms) -> TextTable:
    rows = [
        [
            name,
            _with_interval(rates.fpr),
            _with_interval(rates.recall),
            _periods_over(result.days, rule, result.budget),
            _periods_over(result.hours, rule, result.budget),
        ]
        for rule, (name, rates) in enumerate(zip(terms.rules, rates_by_rule(result), strict=True))
    ]
    return TextTable(["Rule", "Benign flagged", "Attacks caught", "Days over", "Hours over"], rows)


def _periods_over(periods: Sequence[Compared], rule: int, budget: float) -> str:
    count = sum(rates_by_rule(each)[rule].fpr.low > budget for each in periods)
    return f"{count:,} of {len(periods):,}"


def levels_table(result: Backtest) -> TextTable:
    rows = [
        [
            name,
            exact_percent(level.budget),
            _with_interval(level.fpr) + (" over" if is_over(level) else ""),
            _with_interval(level.recall),
            share(level.percentile.fpr),
            _periods_over(level.days, 0, level.budget),
            short_percent(level.certified_share),
        ]
        for name, level in result.levels.items()
    ]
    rates = ["Benign flagged", "Attacks caught", "Rolling percentile"]
    return TextTable(["Level", "Budget", *rates, "Days over", "Certified"], rows)


def members_table(result: Backtest) -> TextTable:
    def part(share: float | None, alone: int | None) -> str:
        return "-" if share is None else f"{short_percent(share)} ({alone:,} alone)"

    rows = [
        [
            member.detector,
            f"{member.weight:g}",
            share(member.fpr),
            part(member.share_of_flags, member.flags_alone),
            share(member.recall),
            part(member.share_of_attacks, member.attacks_alone),
        ]
        for member in result.members
    ]
    rates = ["Benign flagged", "Of the panel's flags", "Attacks caught", "Of the panel's catch"]
    return TextTable(["Member", "Weight", *rates], rows)


def days_table(result: Backtest, terms: BacktestTerms) -> TextTable:
    return _periods("Day", {f"{day.day:%a %Y-%m-%d}": day for day in result.days}, terms)


def hours_table(result: Backtest, terms: BacktestTerms) -> TextTable:
    return _periods("Hour", {f"{hour.hour:02}:00": hour for hour in result.hours}, terms)


def _periods(title: str, periods: dict[str, Compared], terms: BacktestTerms) -> TextTable:
    def marked(fpr: Rate) -> str:
        return share(fpr) + (" over" if fpr.low > terms.policy.budget else "")

    rows = [
        [
            label,
            f"{period.fpr.total:,}",
            *(marked(rates.fpr) for rates in rates_by_rule(period)),
            share(period.recall),
        ]
        for label, period in periods.items()
    ]
    return TextTable([title, f"{terms.unit.title()}s", *terms.rules, "Recall"], rows)


def alerts_table(result: Backtest, terms: BacktestTerms) -> TextTable:
    rows = [
        [alert.kind, alert.severity, terms.minute(alert.started_at), lasted(alert)]
        for alert in result.alerts
    ]
    return TextTable(["Alert", "Severity", "Opened", "Lasted"], rows)


def lasted(alert: PastAlert) -> str:
    if alert.resolved_at is None:
        return "to the end"
    return rounded_duration((alert.resolved_at - alert.started_at).total_seconds())
