"""A backtest in the terminal."""

from collections.abc import Sequence

from guardcal.cli.common.output import print_table, say
from guardcal.domain.analysis.backtest import Backtest
from guardcal.text import backtest as words
from guardcal.text import backtest_tables as tables
from guardcal.text.backtest import BacktestTerms
from guardcal.text.backtest_tables import TextTable

_MOST_DAYS = 62
"""Two months. Beyond that the table would push the verdict far off the screen."""


def print_verdict(results: Sequence[Backtest], terms: BacktestTerms) -> None:
    say(words.fleet_headline(results, terms))
    if len(results) == 1:
        say("\n".join(words.verdict(results[0], terms)))
    else:
        _show(f"Benign {terms.unit}s flagged, by stream", tables.streams_table(results, terms))


def print_backtests(results: Sequence[Backtest], terms: BacktestTerms) -> None:
    print_verdict(results, terms)
    if len(results) > 1:
        for result in results:
            _show_parts(result, f" of {result.name}")
            _show(f"Alerts of {result.name} ({terms.zone})", tables.alerts_table(result, terms))
        say("\nFor days and hours, add --html FILE, or choose with --source and --detector.")
        return
    result = results[0]
    if result.fpr.total:
        _show("The rules compared, with 95% intervals", tables.rules_table(result, terms))
    _show_parts(result, "")
    if len(result.days) <= _MOST_DAYS:
        _show(
            f"Benign {terms.unit}s flagged, by day ({terms.zone})", tables.days_table(result, terms)
        )
    else:
        say(f"\nFor each of the {len(result.days):,} days, add --html FILE or --json.")
    _show(
        f"Benign {terms.unit}s flagged, by hour ({terms.zone})", tables.hours_table(result, terms)
    )
    _show(f"Alerts ({terms.zone})", tables.alerts_table(result, terms))


def _show_parts(result: Backtest, whose: str) -> None:
    _show(f"Levels{whose}", tables.levels_table(result))
    _show(f"Members{whose}", tables.members_table(result))


def _show(title: str, table: TextTable) -> None:
    if table.rows:
        say(f"\n{title}")
        print_table(table.headers, table.rows)
