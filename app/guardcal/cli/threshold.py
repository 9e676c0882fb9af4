"""`guardcal threshold`."""

from typing import Annotated

import typer

from guardcal.cli.common.flags import AsJson, Detector, Source
from guardcal.cli.common.output import say
from guardcal.cli.common.remote import call, stream_path
from guardcal.cli.common.replies import show_threshold
from guardcal.domain.names import DEFAULT_DETECTOR


def threshold(
    source: Source,
    detector: Detector = DEFAULT_DETECTOR,
    budget: Annotated[float | None, typer.Option(help="A what-if; nothing is stored.")] = None,
    confidence: Annotated[float | None, typer.Option(help="A what-if.")] = None,
    at: Annotated[str | None, typer.Option(help="What was served at this ISO 8601 time.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a stream's threshold and its promise."""
    path = stream_path(source, "/threshold")
    record = call("GET", path, detector=detector, budget=budget, confidence=confidence, at=at)
    if not as_json and (budget or confidence):
        say("A what-if, which is not being served:")
    if not as_json and at:
        say(f"What was served at {at}:")
    show_threshold(record, as_json)
