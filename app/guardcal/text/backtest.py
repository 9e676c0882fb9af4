"""A backtest in words and tables, for the terminal and the page alike."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

from guardcal.domain.analysis.backtest import Backtest, Compared, PastAlert, RuleRates
from guardcal.domain.policy import Policy
from guardcal.stats.rates import Rate
from guardcal.text.numbers import counted, exact_percent, percent
from guardcal.text.rates import short_percent, span


@dataclass(frozen=True)
class BacktestTerms:
    """What a backtest was asked."""

    policy: Policy
    batch: int
    cutoff: float | None
    zone: tzinfo

    @property
    def rules(self) -> list[str]:
        """The names of the rules, in the order of `rates_by_rule`."""
        cutoff = [] if self.cutoff is None else [f"Cutoff {self.cutoff!r}"]
        return ["guardcal", "Rolling percentile", *cutoff]

    def minute(self, time: datetime) -> str:
        return f"{time.astimezone(self.zone):%Y-%m-%d %H:%M}"


@dataclass(frozen=True)
class TextTable:
    headers: list[str]
    rows: list[list[str]]


def rates_by_rule(compared: Compared) -> list[RuleRates]:
    return [compared, compared.percentile, *filter(None, [compared.cutoff])]


def headline(result: Backtest, terms: BacktestTerms) -> str:
    """Whether the budget would have been kept."""
    fpr, budget = result.fpr, terms.policy.budget
    if fpr.rate is None:
        return "No benign score would have met a threshold, so there is nothing to judge."
    flagged = f"guardcal would have flagged {percent(fpr.rate)} of benign scores"
    if fpr.rate <= budget:
        return f"Within budget: {flagged}, against a budget of {exact_percent(budget)}."
    if fpr.low > budget:
        return f"Over budget: {flagged}, against a budget of {exact_percent(budget)}."
    return f"Near the budget: {flagged}, over {exact_percent(budget)} by no more than chance."


def fleet_headline(results: Sequence[Backtest], terms: BacktestTerms) -> str:
    if len(results) == 1:
        return headline(results[0], terms)
    budget, rates = terms.policy.budget, [result.fpr for result in results]
    within = sum(fpr.rate is not None and fpr.rate <= budget for fpr in rates)
    over, unjudged = sum(fpr.low > budget for fpr in rates), sum(not fpr.total for fpr in rates)
    others = {
        "been clearly over it": over,
        "been over it by no more than chance": len(rates) - within - over - unjudged,
        "had no threshold to judge": unjudged,
    }
    return " ".join(
        [
            f"{within:,} of {len(rates):,} streams would have kept the budget of "
            f"{exact_percent(budget)}.",
            *(f"{count:,} would have {what}." for what, count in others.items() if count),
            f"They would have raised {counted(sum(len(r.alerts) for r in results), 'alert')}.",
        ]
    )


def verdict(result: Backtest, terms: BacktestTerms) -> list[str]:
    """The sentences that follow the headline."""
    if not result.fpr.total:
        return [_why_unjudged(result), _alerts(result.alerts)]
    caught = result.recall and f"It would have caught {_recall(result.recall)}."
    unmet = "met a threshold" if result.attacks else "is labelled in the log"
    return [
        _excesses(result, terms),
        caught or f"Recall is unknown: no attack {unmet}.",
        *([_other(f"Your cutoff of {terms.cutoff!r}", result.cutoff)] if result.cutoff else []),
        _other("A plain rolling percentile", result.percentile),
        _certified(result),
        _alerts(result.alerts),
    ]


def _why_unjudged(result: Backtest) -> str:
    if result.thresholds[-1].threshold is not None:
        return "The first threshold came after the last benign score. Try a smaller --batch."
    return (
        f"With {counted(result.scores, 'benign score')}, the stream ended as "
        f"{result.thresholds[-1].status}. `guardcal plan` says how many a budget needs."
    )


def _excesses(result: Backtest, terms: BacktestTerms) -> str:
    budget = terms.policy.budget
    days = [day for day in result.days if day.fpr.low > budget]
    hours = [hour for hour in result.hours if hour.fpr.low > budget]
    if not days and not hours:
        return "No day, and no hour of the day, was clearly over budget."
    parts = []
    if days:
        day = max(days, key=lambda each: each.fpr.low)
        parts.append(
            f"on {len(days):,} of {counted(len(result.days), 'day')} "
            f"(most clearly {day.day}, at {_share(day.fpr)})"
        )
    if hours:
        hour = max(hours, key=lambda each: each.fpr.low)
        parts.append(
            f"in {counted(len(hours), 'hour')} of the day "
            f"(most clearly from {hour.hour:02}:00 {terms.zone}, at {_share(hour.fpr)})"
        )
    return f"It was clearly over budget {' and '.join(parts)}."


def _recall(recall: Rate) -> str:
    return f"{_share(recall)} of {counted(recall.total, 'attack')}"


def _other(rule: str, rates: RuleRates) -> str:
    caught = f" and caught {_share(rates.recall)} of the attacks" if rates.recall else ""
    return f"{rule} would have flagged {_share(rates.fpr)} of the same scores{caught}."


def _certified(result: Backtest) -> str:
    rest = ", ".join(
        f"{status.replace('_', ' ')} for {duration(seconds)}"
        for status, seconds in result.seconds_by_status.items()
        if status != "certified" and seconds
    )
    unmet = result.scores - result.fpr.total
    return (
        f"The threshold was certified {short_percent(result.certified_share)} of the time"
        f"{f' ({rest})' if rest else ''}. These rates leave out "
        f"{counted(unmet, 'benign score')} that met no threshold, and would have met your fallback."
    )


def _alerts(alerts: Sequence[PastAlert]) -> str:
    if not alerts:
        return "No alert would have fired."
    kinds = Counter(alert.kind for alert in alerts).most_common()
    critical = sum(alert.severity == "critical" for alert in alerts)
    still = sum(alert.resolved_at is None for alert in alerts)
    return (
        f"{counted(len(alerts), 'alert')} would have fired "
        f"({', '.join(f'{count:,} {kind}' for kind, count in kinds)}): "
        f"{critical or 'none'} critical, and {still or 'none'} still open at the end."
    )


def duration(seconds: float) -> str:
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= 2 * length:
            return counted(round(seconds / length), unit)
    return counted(round(seconds), "second")


def _share(rate: Rate | None) -> str:
    return "-" if rate is None or rate.rate is None else percent(rate.rate)


def _with_interval(rate: Rate | None) -> str:
    return f"{_share(rate)} ({span(rate.low, rate.high)})" if rate and rate.total else "-"


def streams_table(results: Sequence[Backtest], terms: BacktestTerms) -> TextTable:
    rows = [
        [
            str(result.name),
            f"{result.scores:,}",
            *(_share(rates.fpr) for rates in rates_by_rule(result)),
            _share(result.recall),
            short_percent(result.certified_share),
            f"{len(result.alerts):,}",
        ]
        for result in results
    ]
    return TextTable(["Stream", "Scores", *terms.rules, "Recall", "Certified", "Alerts"], rows)


def rules_table(result: Backtest, terms: BacktestTerms) -> TextTable:
    def over(periods: Sequence[Compared], rule: int) -> str:
        count = sum(rates_by_rule(each)[rule].fpr.low > terms.policy.budget for each in periods)
        return f"{count:,} of {len(periods):,}"

    rows = [
        [
            name,
            _with_interval(rates.fpr),
            _with_interval(rates.recall),
            over(result.days, rule),
            over(result.hours, rule),
        ]
        for rule, (name, rates) in enumerate(zip(terms.rules, rates_by_rule(result), strict=True))
    ]
    return TextTable(["Rule", "Benign flagged", "Attacks caught", "Days over", "Hours over"], rows)


def days_table(result: Backtest, terms: BacktestTerms) -> TextTable:
    return _periods("Day", {f"{day.day:%a %Y-%m-%d}": day for day in result.days}, terms)


def hours_table(result: Backtest, terms: BacktestTerms) -> TextTable:
    return _periods("Hour", {f"{hour.hour:02}:00": hour for hour in result.hours}, terms)


def _periods(title: str, periods: dict[str, Compared], terms: BacktestTerms) -> TextTable:
    def marked(fpr: Rate) -> str:
        return _share(fpr) + (" over" if fpr.low > terms.policy.budget else "")

    rows = [
        [
            label,
            f"{period.fpr.total:,}",
            *(marked(rates.fpr) for rates in rates_by_rule(period)),
            _share(period.recall),
        ]
        for label, period in periods.items()
    ]
    return TextTable([title, "Scores", *terms.rules, "Recall"], rows)


def alerts_table(result: Backtest, terms: BacktestTerms) -> TextTable:
    rows = [
        [alert.kind, alert.severity, terms.minute(alert.started_at), lasted(alert)]
        for alert in result.alerts
    ]
    return TextTable(["Alert", "Severity", "Opened", "Lasted"], rows)


def lasted(alert: PastAlert) -> str:
    if alert.resolved_at is None:
        return "to the end"
    return duration((alert.resolved_at - alert.started_at).total_seconds())
