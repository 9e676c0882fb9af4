"""The flags of `guardcal import`."""

from enum import StrEnum
from typing import Annotated

import typer

from guardcal.cli.common.flags import SourceInFile, with_layout
from guardcal.files.options import File, Layout


class LabelChoice(StrEnum):
    BENIGN = "benign"
    ATTACK = "attack"


@with_layout
def import_file(
    file: File,
    layout: Layout,
    source: SourceInFile = None,
    detector: Annotated[
        str | None,
        typer.Option(help="The detector. If the file names several: the one to import."),
    ] = None,
    panel: Annotated[
        str | None,
        typer.Option(help="A panel whose members are the file's score columns or detectors."),
    ] = None,
    label: Annotated[
        LabelChoice | None,
        typer.Option(help="What the scores are. If the file has labels: the ones to import."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the file and list its streams; send nothing.")
    ] = False,
    batch_size: Annotated[
        int, typer.Option(min=1, max=100_000, help="The most scores in one request.")
    ] = 10_000,
    import_id: Annotated[
        str, typer.Option(help="Any new name here counts a file that was just imported again.")
    ] = "",
) -> None:
    """Send a file of scores to the service. Safe to run again after an interruption."""
    from guardcal.cli.importing.run import ImportOptions, run_import

    choices = ImportOptions(
        source, detector, panel, label.value if label else None, batch_size, import_id, dry_run
    )
    run_import(file, layout, choices)
