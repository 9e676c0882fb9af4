"""`guardcal accept`."""

from typing import Any

from guardcal.cli.common.flags import AsJson, DetectorOrAll, NoteOption, SourceOrPattern
from guardcal.cli.common.output import print_json, say
from guardcal.cli.common.remote import call, connect, matching_streams, send, stream_path
from guardcal.cli.common.replies import (
    is_pending,
    say_changed,
    show_threshold,
)
from guardcal.domain.names import DEFAULT_DETECTOR, WILDCARD
from guardcal.text.numbers import counted


def accept(
    source: SourceOrPattern,
    detector: DetectorOrAll = None,
    note: NoteOption = None,
    as_json: AsJson = False,
) -> None:
    """Make the changed traffic the new baseline, which ends its alerts and any hold."""
    if WILDCARD in source:
        return _accept_matching(source, detector, note, as_json)
    detector = DEFAULT_DETECTOR if detector is None else detector
    before = call("GET", stream_path(source, "/threshold"), detector=detector)
    record = call("POST", stream_path(source, "/baseline"), detector=detector, note=note)
    if not as_json and not is_pending(record):
        ended = _ended(before, record)
        say(f"Accepted, which resolves {ended}." if ended else "There was no drift to accept.")
    return show_threshold(record, as_json)


def _accept_matching(pattern: str, detector: str | None, note: str | None, as_json: bool) -> None:
    streams, records = matching_streams(pattern, detector), []
    with connect() as client:
        for stream in streams:
            if stream["drift"] != "drifting" and "censored_feed" not in stream["alerts"]:
                continue
            path = stream_path(stream["source"], "/baseline")
            records.append(
                record := send(client, "POST", path, detector=stream["detector"], note=note)
            )
            if not as_json:
                ended = _ended(stream, record) or "no alert"
                say_changed(record, f"accepted, which resolves {ended}")
    if as_json:
        return print_json({"thresholds": records})
    return say(f"Accepted {len(records):,} of {counted(len(streams), 'matching stream')}.")


def _ended(before: dict[str, Any], after: dict[str, Any]) -> str:
    return ", ".join(kind for kind in before["alerts"] if kind not in after["alerts"])
