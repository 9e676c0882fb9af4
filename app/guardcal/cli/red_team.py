"""`guardcal red-team`: what a promptfoo run shows, plugin by plugin."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from guardcal.cli.common.calculators import ask
from guardcal.cli.common.flags import AsJson, Confidence
from guardcal.cli.common.output import print_json, print_table, say
from guardcal.text.numbers import exact_percent


def red_team(
    file: Annotated[
        Path, typer.Argument(help="promptfoo's results, as .json or .jsonl.", show_default=False)
    ],
    confidence: Confidence = 0.95,
    as_json: AsJson = False,
) -> None:
    """What a promptfoo red-team run shows about each plugin, and what a clean one does not."""
    from guardcal.cli.audit.tables import rate_figure
    from guardcal.domain.analysis.audits.red_team import report_red_team
    from guardcal.domain.analysis.questions import RedTeamQuestion
    from guardcal.files.promptfoo import read_attempts

    ask(RedTeamQuestion, confidence=confidence)
    attempts, notes = read_attempts(file)
    for note in notes:
        say(note, stderr=True)
    report = report_red_team(attempts, confidence)
    if as_json:
        print_json(asdict(report))
        return
    say(f"{report.statement}\n")
    headers = ["Plugin", "Graded", "Distinct", "Hits among the distinct", "Errors", "Grader errors"]
    rows = (
        [
            *(p.plugin, p.cases, p.distinct_cases, rate_figure(p.hits), p.errors, p.grader_errors),
            p.ungraded + p.not_applicable,
        ]
        for p in report.plugins
    )
    print_table([*headers, "Not graded"], rows)
    say(f"\nBrackets hold two-sided {exact_percent(confidence)} intervals; bounds are one-sided.")
    for plugin in report.plugins:
        if not plugin.hits.count:
            say(f"\n{plugin.plugin}: {plugin.statement}")
