"""The flags of `guardcal audit`."""

from dataclasses import asdict, replace
from enum import StrEnum
from typing import Annotated

import typer

from guardcal.cli.common.calculators import ask
from guardcal.cli.common.flags import AsJson, Budget, Confidence, HtmlReport, with_layout
from guardcal.cli.common.output import check_report_path, print_json, say, short_name
from guardcal.files.options import File, Layout


class RuleChoice(StrEnum):
    PERCENTILE = "percentile"
    CERTIFIED = "certified"


class FlagChoice(StrEnum):
    ABOVE = "above"
    BELOW = "below"


@with_layout
def audit(
    file: File,
    layout: Layout,
    budget: Budget = 0.02,
    confidence: Confidence = 0.95,
    rule: Annotated[
        RuleChoice, typer.Option(help="How thresholds are chosen.")
    ] = RuleChoice.PERCENTILE,
    flag: Annotated[
        FlagChoice, typer.Option(help="`below` if low scores are risky.")
    ] = FlagChoice.ABOVE,
    cutoff: Annotated[float, typer.Option(help="The default threshold, to compare.")] = 0.5,
    strict: Annotated[int, typer.Option(help="Outliers that the strict rule allows.")] = 0,
    loose: Annotated[int, typer.Option(help="Outliers that the loose rule allows.")] = 4,
    margin: Annotated[float, typer.Option(help="The least gain in recall worth having.")] = 0.03,
    detector: Annotated[
        list[str] | None, typer.Option(help="Audit only this detector. Repeatable.")
    ] = None,
    seed: Annotated[int, typer.Option(help="For the shuffles and redraws.")] = 0,
    as_json: AsJson = False,
    html: HtmlReport = None,
) -> None:
    """Which detector to trust, and whether its threshold holds elsewhere. Needs no server."""
    from guardcal.cli.audit.samples import read_samples
    from guardcal.cli.audit.terminal import print_report
    from guardcal.domain.analysis.audits.detector import AuditQuestion
    from guardcal.domain.analysis.audits.report import audit_all

    asked = ask(
        AuditQuestion,
        budget=budget,
        confidence=confidence,
        rule=rule.value,
        flag=flag.value,
        cutoff=cutoff,
        strict=strict,
        loose=loose,
        margin=margin,
        seed=seed,
    )
    asked.check_order()
    check_report_path(html, file, "audited")
    samples, notes = read_samples(file, layout, asked.flag, detector or [])
    for note in notes:
        say(note, stderr=True)
    report = audit_all(samples, asked)
    report = replace(report, contents=[*report.contents, *notes])
    if html:
        from guardcal.cli.audit.page import write_page

        write_page(html, short_name(file), report, asked)
        say(f"Wrote {html}.", stderr=True)
    if as_json:
        print_json(asked.model_dump() | asdict(report))
    elif html:
        say(report.statement)
    else:
        print_report(report, asked)
