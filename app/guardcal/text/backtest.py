"""A backtest's verdict in words, for the terminal and the page alike."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

from guardcal.domain.analysis.backtest import Backtest, BudgetResult, PastAlert, RuleRates
from guardcal.domain.policy import Policy
from guardcal.stats.certificate import scores_required
from guardcal.stats.rates import Rate
from guardcal.text import labels
from guardcal.text.numbers import counted, exact_percent, percent
from guardcal.text.rates import short_percent


@dataclass(frozen=True)
class BacktestTerms:
    """What a backtest was asked."""

    policy: Policy
    batch: int
    cutoff: float | None
    zone: tzinfo
    panel: str | None = None

    @property
    def unit(self) -> str:
        """What is flagged or not."""
        return "request" if self.panel else "score"

    @property
    def rules(self) -> list[str]:
        """The names of the rules, in the order of `rates_by_rule`."""
        cutoff = [] if self.cutoff is None else [f"Cutoff {self.cutoff!r}"]
        return ["guardcal", "Rolling percentile", *cutoff]

    def minute(self, time: datetime) -> str:
        return f"{time.astimezone(self.zone):%Y-%m-%d %H:%M}"


def headline(result: Backtest, terms: BacktestTerms) -> str:
    """Whether the budget would have been kept, and which levels were clearly over theirs."""
    broken = (
        f"Level {name} would have been over its budget of {exact_percent(level.budget)}."
        for name, level in result.levels.items()
        if is_over(level)
    )
    return " ".join([_main_headline(result, terms), *broken])


def _main_headline(result: Backtest, terms: BacktestTerms) -> str:
    fpr, budget = result.fpr, result.budget
    if fpr.rate is None:
        return f"No benign {terms.unit} would have met a threshold, so there is nothing to judge."
    flagged = f"guardcal would have flagged {percent(fpr.rate)} of benign {terms.unit}s"
    if fpr.rate <= budget:
        return f"Within budget: {flagged}, against a budget of {exact_percent(budget)}."
    if is_over(result):
        return f"Over budget: {flagged}, against a budget of {exact_percent(budget)}."
    return f"Near the budget: {flagged}, over {exact_percent(budget)} by no more than chance."


def is_over(result: BudgetResult) -> bool:
    return result.fpr.low > result.budget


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
        "been clearly over a level's budget": sum(
            any(map(is_over, result.levels.values())) for result in results
        ),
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
    levels = [_level(name, level, terms) for name, level in result.levels.items()]
    if not result.fpr.total:
        return [_why_unjudged(result, terms), *levels, _alerts(result.alerts)]
    caught = result.recall and f"It would have caught {_recall(result.recall)}."
    unmet = "met a threshold" if result.attacks else "is labelled in the log"
    each = " for each member" if terms.panel else ""
    cutoff = f"Your cutoff of {terms.cutoff!r}{each}"
    return [
        _excesses(result, terms),
        caught or f"Recall is unknown: no attack {unmet}.",
        *([_other(cutoff, result.cutoff, terms)] if result.cutoff else []),
        _other(f"A plain rolling percentile{each}", result.percentile, terms),
        _certified(result, terms),
        *levels,
        *_unspent(result),
        _alerts(result.alerts),
    ]


def _why_unjudged(result: Backtest, terms: BacktestTerms) -> str:
    if result.thresholds[-1].serves:
        return (
            f"The first threshold came after the last benign {terms.unit}. Try a smaller --batch."
        )
    return (
        f"With {counted(result.scores, f'benign {terms.unit}')}, the stream ended as "
        f"{result.thresholds[-1].status}. A threshold takes at least {_needed(result, terms):,}."
    )


def _needed(result: BudgetResult, terms: BacktestTerms) -> int:
    """Each member of a panel takes an outlier of its own."""
    members = len(result.members) if isinstance(result, Backtest) else 0
    return scores_required(result.budget, terms.policy.confidence, max(members - 1, 0))


def _level(name: str, level: BudgetResult, terms: BacktestTerms) -> str:
    subject = f"Level {name}, with a budget of {exact_percent(level.budget)},"
    if not level.fpr.total:
        return (
            f"{subject} met no benign score with a threshold. It ended as "
            f"{level.thresholds[-1].status}, and takes at least {_needed(level, terms):,} scores."
        )
    caught = f" and caught {_recall(level.recall)}" if level.recall else ""
    return (
        f"{subject} would have flagged {share(level.fpr)} of the {level.fpr.total:,} benign "
        f"scores that met its threshold{caught}."
    )


def _unspent(result: Backtest) -> list[str]:
    tied = [member.detector for member in result.members if member.unspent_turns]
    sentence = (
        f"At the end, tied scores left part of the share of {', '.join(tied)} unspent. "
        "A lower weight would pass that part to the others."
    )
    return [sentence] if tied else []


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
            f"(most clearly {day.day}, at {share(day.fpr)})"
        )
    if hours:
        hour = max(hours, key=lambda each: each.fpr.low)
        parts.append(
            f"in {counted(len(hours), 'hour')} of the day "
            f"(most clearly from {hour.hour:02}:00 {terms.zone}, at {share(hour.fpr)})"
        )
    return f"It was clearly over budget {' and '.join(parts)}."


def _recall(recall: Rate) -> str:
    return f"{share(recall)} of {counted(recall.total, 'attack')}"


def _other(rule: str, rates: RuleRates, terms: BacktestTerms) -> str:
    caught = f" and caught {share(rates.recall)} of the attacks" if rates.recall else ""
    return f"{rule} would have flagged {share(rates.fpr)} of the same {terms.unit}s{caught}."


def _certified(result: Backtest, terms: BacktestTerms) -> str:
    rest = ", ".join(
        f"{status.replace('_', ' ')} for {rounded_duration(seconds)}"
        for status, seconds in result.seconds_by_status.items()
        if status != "certified" and seconds
    )
    unmet = result.scores - result.fpr.total
    return (
        f"The threshold was certified {short_percent(result.certified_share)} of the time"
        f"{f' ({rest})' if rest else ''}. These rates leave out "
        f"{counted(unmet, f'benign {terms.unit}')} that met no threshold, and would have met your "
        "fallback."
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


def rounded_duration(seconds: float) -> str:
    return labels.duration(seconds, round)


def share(rate: Rate | None) -> str:
    return "-" if rate is None or rate.rate is None else percent(rate.rate)
