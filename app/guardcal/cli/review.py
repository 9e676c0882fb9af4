"""`guardcal review`: a CSV file of ids for people to label blind, and the way back."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from guardcal.cli.common.flags import Detector, Source
from guardcal.cli.common.output import say
from guardcal.cli.common.remote import call, stream_path
from guardcal.domain.errors import GuardcalError
from guardcal.domain.names import DEFAULT_DETECTOR
from guardcal.files.options import DEFAULT_ENCODING, Encoding, Layout, Worksheet
from guardcal.text.numbers import counted, percent

app = typer.Typer(help="Have people label a blind sample of traffic.", no_args_is_help=True)


@app.command()
def sample(
    source: Source,
    detector: Detector = DEFAULT_DETECTOR,
    n: Annotated[int, typer.Option("--n", help="How many ids; with --by, for each value.")] = 100,
    by: Annotated[str | None, typer.Option(help="A tag whose values are sampled apart.")] = None,
    output: Annotated[
        Path | None, typer.Option(help="A new file to write, instead of standard output.")
    ] = None,
) -> None:
    """Write random ids as CSV, with an empty label column and no scores."""
    from guardcal.files.reviews import review_form

    reply = call("GET", stream_path(source, "/review-sample"), detector=detector, n=n, by=by)
    ids = [(item["id"], item["stratum"]) for item in reply["sample"]]
    if not ids:
        needs = f"an id and the tag {by}" if by else "an id"
        raise GuardcalError(f"No recent, unreviewed score has {needs}, so none can be sampled.")
    _write(review_form(ids, stratified=by is not None), output)
    say(f"Sampled {counted(len(ids), 'id')}. Label each benign or attack.", stderr=True)
    if reply["unmeasured"]:
        say(
            f"{reply['unmeasured']:,} of them arrived before there was a threshold. Their labels "
            "can take attacks out of the window, but will not count in reviewed_fpr.",
            stderr=True,
        )


def _write(form: str, output: Path | None) -> None:
    if output is None and sys.stdout.isatty():
        say(form.replace("\r\n", "\n").rstrip())
    elif output is None:
        sys.stdout.buffer.write(form.encode())
    else:
        try:
            # Never over a file that may hold an afternoon's labels. Excel needs the BOM.
            with output.open("x", encoding="utf-8-sig", newline="") as file:
                file.write(form)
        except OSError as error:
            raise GuardcalError(f"Cannot write {output}: {error.strerror}.") from error


@app.command()
def submit(
    source: Source,
    file: Annotated[
        Path, typer.Argument(help="The labelled sample; - for standard input.", show_default=False)
    ],
    detector: Detector = DEFAULT_DETECTOR,
    encoding: Encoding = DEFAULT_ENCODING,
    sheet: Worksheet = None,
) -> None:
    """Send the labels, and print the reviewed rate. An attack is taken out of the window."""
    from guardcal.files.columns import listed
    from guardcal.files.reviews import read_labels

    labels = read_labels(file, Layout(encoding=encoding, sheet=sheet))
    for note in labels.notes:
        say(note, stderr=True)
    body = {"reviews": [{"id": id, "label": label} for id, label in labels.by_id.items()]}
    reply = call("POST", stream_path(source, "/reviews"), body=body, detector=detector)
    say(f"Stored {counted(reply['reviewed'], 'review')}; {reply['relabelled']:,} changed a label.")
    if labels.blank:
        say(f"Skipped {counted(labels.blank, 'row')} with no label.")
    _print_rate(source, detector)
    if unknown := reply["unknown"]:
        raise GuardcalError(
            f"The stream has no score for {counted(len(unknown), 'id')}: {listed(unknown)}. "
            "They were mistyped, or have been removed or pruned."
        )


def _print_rate(source: str, detector: str) -> None:
    rate = call("GET", stream_path(source, "/interval"), detector=detector)["reviewed_fpr"]
    if not rate["total"]:
        say("No reviewed benign score arrived while a threshold was served, so there is no rate.")
        return
    say(
        f"{rate['count']:,} of {counted(rate['total'], 'reviewed benign score')} had been flagged: "
        f"{percent(rate['rate'])} (95% interval {percent(rate['low'])} to {percent(rate['high'])})."
    )
