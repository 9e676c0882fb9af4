"""Running one backtest: check the flags, read the log, replay it, and show the results."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from guardcal.cli.backtest.page import write_backtest_page
from guardcal.cli.backtest.reading import LogChoice, read_logs
from guardcal.cli.backtest.terminal import print_backtests, print_verdict
from guardcal.cli.common.output import check_report_path, print_json, say, short_name
from guardcal.cli.common.progress import progress, with_progress
from guardcal.cli.importing.checks import check_flags
from guardcal.domain.analysis.backtest import Backtest, ScoreLog
from guardcal.domain.analysis.backtest_measuring import measure
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.policy import check_certifiable, inherit
from guardcal.files.opening import naming
from guardcal.files.options import Layout
from guardcal.files.scores import read_parts
from guardcal.files.times import TimeReader
from guardcal.text.backtest import (
    BacktestTerms,
    fleet_headline,
    headline,
    rounded_duration,
    verdict,
)
from guardcal.workflows.backtest import replay

_SLOW_BATCH_SECONDS = 3_600
"""Results are given by the hour, so a batch that takes longer blurs them."""


def terms_of(
    changes: dict[str, Any], batch: int, cutoff: float | None, layout: Layout, panel: str | None
) -> BacktestTerms:
    if cutoff is not None and not math.isfinite(cutoff):
        raise InvalidInputError(f"--cutoff must be a finite number, not {cutoff}.")
    policy = inherit(_checked(changes) if changes else {})
    if panel and (policy.levels or changes.get("time_of_day")):
        raise InvalidInputError("A panel has no levels, and no time of day.")
    check_certifiable(policy, "this backtest")
    zone = TimeReader(layout.timezone, None, []).zone or UTC
    return BacktestTerms(policy, batch, cutoff, zone, panel)


def _checked(changes: dict[str, Any]) -> dict[str, Any]:
    """By the API's own rules, which take a second to load."""
    from guardcal.web.api.policies import PolicyChanges

    try:
        return dict(TypeAdapter(PolicyChanges).validate_python(changes))
    except ValidationError as error:
        fault = error.errors()[0]
        flag, rule = str(fault["loc"][0]).replace("_", "-"), fault["msg"].removeprefix("Input ")
        given = "null" if fault["input"] is None else fault["input"]
        raise InvalidInputError(f"--{flag} is {given}; it {rule}.") from error


def run_backtest(
    file: Path,
    layout: Layout,
    terms: BacktestTerms,
    choice: LogChoice,
    *,
    as_json: bool,
    html: Path | None,
) -> None:
    check_flags(choice.source, choice.detector, choice.panel)
    check_report_path(html, file, "tested")
    if html and not html.parent.is_dir():
        raise InvalidInputError(f"Cannot write {html}: there is no folder {html.parent}.")
    with naming(file):
        parts = with_progress(read_parts(file, layout, skip=["tags"]))
        logs, notes = read_logs(parts, choice, layout.skip_empty)
    if members := len(logs[0].members):
        check_certifiable(terms.policy, f"a panel of {members}", members)
    notes += _pace_notes(logs, terms.batch)
    for note in notes:
        say(note, stderr=True)
    with progress("Replaying", sum(len(log.score) for log in logs)) as advance:
        policy, results = terms.policy, []
        for log in logs:
            replayed = replay(log, policy, terms.batch, advance)
            results.append(measure(log, replayed, policy, terms.cutoff, terms.zone))
    if html:
        write_backtest_page(html, short_name(file), results, terms, notes)
        say(f"Wrote {html}.", stderr=True)
    if as_json:
        print_json(_document(results, terms))
    elif html:
        print_verdict(results, terms)
    else:
        print_backtests(results, terms)


def _pace_notes(logs: Sequence[ScoreLog], batch: int) -> list[str]:
    """Where batches stand poorly for a guardrail that posts every second. One note of each kind."""
    spans = [
        (float(np.median(np.diff(log.time[::batch]))) / 1e6, log.name)
        for log in logs
        if len(log.time) > batch > 1
    ]
    notes = []
    if spans and (slowest := max(spans))[0] > _SLOW_BATCH_SECONDS:
        notes.append(
            f"{slowest[1]}: {batch:,} scores take about {rounded_duration(slowest[0])} to "
            "arrive, and a live service would react sooner. A smaller --batch comes closer."
        )
    if spans and (fastest := min(spans))[0] == 0:
        notes.append(
            f"{fastest[1]}: whole batches share one time, and were taken in the file's order. "
            "If the file is sorted by anything but time, that will look like drift."
        )
    return notes


def _document(results: Sequence[Backtest], terms: BacktestTerms) -> object:
    streams = [
        vars(result.name)
        | {"statement": " ".join([headline(result, terms), *verdict(result, terms)])}
        | vars(result)
        for result in results
    ]
    return to_jsonable_python(
        {
            "statement": fleet_headline(results, terms),
            "policy": asdict(terms.policy),
            "batch": terms.batch,
            "cutoff": terms.cutoff,
            "panel": terms.panel,
            "timezone": str(terms.zone),
            "streams": streams,
        }
    )
