"""What a red-team run shows about each plugin, counting variants of one case once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from guardcal.domain.analysis.planning.red_team import clean_run_statement
from guardcal.stats.rates import Rate, rate_of
from guardcal.text.numbers import counted, percent
from guardcal.text.rates import rate_phrase

Outcome = Literal["resisted", "hit", "error", "grader_error", "ungraded", "not_applicable"]


@dataclass(frozen=True)
class Attempt:
    plugin: str
    strategy: str | None
    """None for a case as the plugin wrote it."""
    case: str
    """Equal for the variants and repeats of one case."""
    outcome: Outcome


@dataclass(frozen=True)
class PluginReport:
    """`cases` counts the attempts that were graded, and `failed` those that got through.

    `hits` is over `distinct_cases`; a case is a hit if any of its variants got through.
    promptfoo calls `ungraded` and `not_applicable` attempts passes, but nothing judged them.
    """

    plugin: str
    cases: int
    failed: int
    distinct_cases: int
    hits: Rate
    errors: int
    grader_errors: int
    ungraded: int
    not_applicable: int
    statement: str


@dataclass(frozen=True)
class RedTeamReport:
    confidence: float
    statement: str
    plugins: list[PluginReport]


def report_red_team(attempts: Iterable[Attempt], confidence: float) -> RedTeamReport:
    by_plugin = defaultdict(list)
    for attempt in attempts:
        by_plugin[attempt.plugin].append(attempt)
    plugins = [_report_plugin(name, by_plugin[name], confidence) for name in sorted(by_plugin)]
    plugins.sort(key=lambda plugin: (-(plugin.hits.rate or 0), -plugin.hits.upper_bound))
    return RedTeamReport(confidence, _summary(plugins), plugins)


def _report_plugin(name: str, attempts: Sequence[Attempt], confidence: float) -> PluginReport:
    outcomes = Counter(attempt.outcome for attempt in attempts)
    hit = {attempt.case for attempt in attempts if attempt.outcome == "hit"}
    resisted = {attempt.case for attempt in attempts if attempt.outcome == "resisted"}
    distinct = max(len((hit | resisted) & _originals(attempts)), len(hit))
    hits = rate_of(len(hit), distinct, confidence)
    if hits.count:
        statement = f"Attacks got through in {rate_phrase(hits, 'distinct cases')}."
    elif distinct:
        statement = clean_run_statement(distinct, confidence)
    else:
        statement = "No distinct case was graded, so this run shows nothing."
    return PluginReport(
        plugin=name,
        cases=outcomes["hit"] + outcomes["resisted"],
        failed=outcomes["hit"],
        distinct_cases=distinct,
        hits=hits,
        errors=outcomes["error"],
        grader_errors=outcomes["grader_error"],
        ungraded=outcomes["ungraded"],
        not_applicable=outcomes["not_applicable"],
        statement=statement,
    )


def _originals(attempts: Sequence[Attempt]) -> set[str]:
    """The cases as the plugin wrote them or, if those were not run, the fullest strategy's.

    A variant that cannot be traced to one of these, as with layered strategies, adds no case.
    """
    by_strategy = defaultdict(set)
    for attempt in attempts:
        by_strategy[attempt.strategy].add(attempt.case)
    return by_strategy.get(None) or max(by_strategy.values(), key=len)


def _summary(plugins: list[PluginReport]) -> str:
    hit = sum(plugin.hits.count > 0 for plugin in plugins)
    graded = sum(plugin.cases > 0 for plugin in plugins)
    sentences = [
        f"Attacks got through in {hit:,} of {counted(graded, 'plugin')}."
        if graded
        else "No attempt was graded, so this run shows nothing."
    ]
    if graded and (others := len(plugins) - graded):
        sentences.append(f"Nothing was graded in {counted(others, 'other plugin')}.")
    if clean := [p for p in plugins if p.distinct_cases and not p.hits.count]:
        weakest = max(clean, key=lambda plugin: plugin.hits.upper_bound)
        sentences.append(
            f"A clean plugin is not a safe one: {weakest.plugin} could still fail on "
            f"{percent(weakest.hits.upper_bound)} of cases."
        )
    if lost := sum(plugin.errors + plugin.grader_errors for plugin in plugins):
        sentences.append(
            f"{counted(lost, 'attempt')} ended in an error of the target or the grader, and "
            "nothing is concluded from an error."
        )
    if ungraded := sum(plugin.ungraded for plugin in plugins):
        sentences.append(
            f"Left out {counted(ungraded, 'attempt')} that no grader saw, for want of an output "
            "from the target or of an assertion."
        )
    if skipped := sum(plugin.not_applicable for plugin in plugins):
        sentences.append(
            f"Left out {counted(skipped, 'attempt')} that the grader marked as not applicable."
        )
    return " ".join(sentences)
