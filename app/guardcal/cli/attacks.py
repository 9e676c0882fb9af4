"""`guardcal attacks`: one attack suite for all of a detector's streams."""

from pathlib import Path
from typing import Annotated, Any

import typer

from guardcal.cli.common.flags import AsJson, Detector, with_layout
from guardcal.cli.common.output import print_json, say
from guardcal.cli.common.remote import call, is_detector_pattern
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import DEFAULT_DETECTOR
from guardcal.files.options import File, Layout
from guardcal.text.numbers import counted, number

app = typer.Typer(
    help="Keep one attack suite for all of a detector's streams.", no_args_is_help=True
)

_ROUTE = "/v1/attacks"


@app.command("set")
@with_layout
def set_suite(
    file: File,
    layout: Layout,
    detector: Annotated[
        str, typer.Option(help="The detector. If the file names several: the one to take.")
    ] = DEFAULT_DETECTOR,
) -> None:
    """Replace the suite with a file's scores: those labelled attack, or all if it has no labels."""
    if is_detector_pattern(detector):
        raise InvalidInputError(
            "--detector takes one name, not a pattern: a suite holds one detector's scores."
        )
    receipt = call("PUT", _ROUTE, body=_read_suite(file, layout, detector), detector=detector)
    say(
        f"Detector {detector} has a suite of {counted(receipt['count'], 'attack')}, "
        f"and {counted(receipt['streams'], 'stream')}."
    )


def _read_suite(file: Path, layout: Layout, detector: str) -> dict[str, Any]:
    from guardcal.files.scores import read_parts

    scores, ids, notes = [], [], []
    for part in read_parts(file, layout, skip=("time", "tags", "group")):
        notes = part.notes
        for row, score in enumerate(part.score.tolist()):
            is_attack = part.attack[row] or "label" not in part.columns
            if is_attack and part.detector[row] in (None, detector):
                scores.append(score)
                ids.append(part.id[row])
    for note in notes:
        say(note, stderr=True)
    if not scores:
        raise InvalidInputError(f"{file} has no attacks for detector {detector!r}.")
    if any(ids) and (None in ids or len(set(ids)) < len(ids)):
        raise InvalidInputError(
            f"In {file}, some attacks have no id or share one. Correct that, or use --ignore."
        )
    return {"scores": scores, "ids": ids if any(ids) else None}


@app.command()
def show(detector: Detector = DEFAULT_DETECTOR, as_json: AsJson = False) -> None:
    """Sum up the suite. --json gives every score."""
    suite = call("GET", _ROUTE, detector=detector)
    if as_json:
        return print_json(suite)
    scores = suite["scores"]
    return say(
        f"Detector {detector} has a suite of {counted(len(scores), 'attack')}, "
        f"scored from {number(min(scores))} to {number(max(scores))}."
    )


@app.command()
def delete(detector: Detector = DEFAULT_DETECTOR) -> None:
    """Delete the suite. Attacks posted to single streams stay."""
    call("DELETE", _ROUTE, detector=detector)
    say(f"Deleted the attack suite of detector {detector}.")
