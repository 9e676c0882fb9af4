"""The flags of `guardcal backtest`."""

from typing import Annotated, Any

import typer

from guardcal.cli.common.flags import AsJson, HtmlReport, SourceInFile, with_layout
from guardcal.cli.common.policy_flags import with_policy_flags
from guardcal.files.options import File, Layout


@with_layout
# Each stream is replayed alone, so it has no siblings to borrow from.
@with_policy_flags("The policy to try", without=("borrow_from",))
def backtest(
    file: File,
    layout: Layout,
    changes: dict[str, Any],
    cutoff: Annotated[
        float | None, typer.Option(help="The fixed threshold that you use now, to compare.")
    ] = None,
    batch: Annotated[
        int, typer.Option(min=1, max=100_000, help="The scores between recalibrations.")
    ] = 100,
    source: SourceInFile = None,
    detector: Annotated[
        str | None, typer.Option(help="The detector. If the file names several: the one to test.")
    ] = None,
    panel: Annotated[
        str | None,
        typer.Option(help="Test the file's score columns or detectors together, under this name."),
    ] = None,
    weight: Annotated[
        list[str] | None,
        typer.Option(help="A member's weight, if not 1. Repeatable.", metavar="MEMBER=NUMBER"),
    ] = None,
    flag_below: Annotated[
        list[str] | None,
        typer.Option(help="A member whose low scores are risky. Repeatable.", metavar="MEMBER"),
    ] = None,
    as_json: AsJson = False,
    html: HtmlReport = None,
) -> None:
    """What the service would have served, flagged and alerted on, given a log with times."""
    from guardcal.cli.backtest.members import MemberFlags
    from guardcal.cli.backtest.reading import LogChoice
    from guardcal.cli.backtest.run import run_backtest, terms_of

    terms = terms_of(changes, batch, cutoff, layout, panel)
    members = MemberFlags.parse(panel, weight or [], flag_below or [], terms.policy.flag)
    choice = LogChoice(source, detector, panel, members)
    run_backtest(file, layout, terms, choice, as_json=as_json, html=html)
