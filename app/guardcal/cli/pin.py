"""`guardcal pin`."""

import math
from typing import Annotated

import typer

from guardcal.cli.common.flags import AsJson, DetectorOrAll, NoteOption, SourceOrPattern
from guardcal.cli.common.output import print_json, say
from guardcal.cli.common.remote import call, connect, matching_streams, send, stream_path
from guardcal.cli.common.replies import (
    say_changed,
    show_threshold,
)
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import WILDCARD
from guardcal.text.numbers import counted


def pin(
    source: SourceOrPattern,
    detector: DetectorOrAll = None,
    threshold: Annotated[float | None, typer.Option(help="The number to serve.")] = None,
    version: Annotated[int | None, typer.Option(help="Roll back to this version.")] = None,
    expires_at: Annotated[str | None, typer.Option(help="ISO 8601, with an offset.")] = None,
    note: NoteOption = None,
    level: Annotated[str | None, typer.Option(help="Pin this level, not the main budget.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="End the pin.")] = False,
    as_json: AsJson = False,
) -> None:
    """Serve a threshold of your choosing, or go back to the calibrated one."""
    if [threshold is not None, version is not None, clear].count(True) != 1:
        raise InvalidInputError("Give one of --threshold, --version and --clear.")
    if clear and expires_at:
        raise InvalidInputError("--expires-at goes with a new pin, not with --clear.")
    if threshold is not None and not math.isfinite(threshold):
        raise InvalidInputError("--threshold must be a finite number.")
    if WILDCARD in source:
        if not clear:
            raise InvalidInputError("A pattern goes only with --clear: a pin is for one stream.")
        return _clear_matching(source, detector, level, note, as_json)
    body = {"threshold": threshold, "version": version, "expires_at": expires_at, "note": note}
    method, path = "DELETE" if clear else "PUT", stream_path(source, "/pin")
    record = call(
        method,
        path,
        body=None if clear else body,
        detector=detector,
        level=level,
        note=note if clear else None,
    )
    return show_threshold(record, as_json)


def _clear_matching(
    pattern: str, detector: str | None, level: str | None, note: str | None, as_json: bool
) -> None:
    streams, records = matching_streams(pattern, detector), []
    with connect() as client:
        for stream in streams:
            if (stream["levels"].get(level) if level else stream["status"]) == "pinned":
                path = stream_path(stream["source"], "/pin")
                records.append(
                    record := send(
                        client, "DELETE", path, detector=stream["detector"], level=level, note=note
                    )
                )
                if not as_json:
                    say_changed(record, "pin cleared")
    if as_json:
        return print_json({"thresholds": records})
    among = counted(len(streams), "matching stream")
    return say(f"Cleared {counted(len(records), 'pin')} among {among}.")
