"""`guardcal status`: what needs attention, and a count of the rest."""

from collections import Counter
from typing import Annotated, Any

import typer

from guardcal.cli.common.flags import AsJson, OnlyDetector, OnlySource
from guardcal.cli.common.output import print_json, print_table, say
from guardcal.cli.common.remote import matching_streams
from guardcal.cli.common.replies import (
    name_of,
    number_text,
    rate_text,
    status_text,
)
from guardcal.text.numbers import counted, exact_percent

FEW_STREAMS = 10
"""Up to this many fit on a screen with room to spare, so all are listed."""

_QUIET = {
    "certified": "certified",
    "borrowed": "borrowing",
    "warming_up": "warming up",
    "retired": "retired",
}


def status(
    source: OnlySource = None,
    detector: OnlyDetector = None,
    everything: Annotated[bool, typer.Option("--all", help="List the quiet streams too.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the streams that need attention, and sum up the rest."""
    streams = matching_streams(source, detector)
    if as_json:
        return print_json({"sources": streams})
    if not streams:
        return say("There are no streams. Posting scores creates one: see `guardcal import`.")
    troubled = list(filter(_needs_attention, streams))
    quiet = Counter(
        "retired" if _retired(s) else s["status"] for s in streams if not _needs_attention(s)
    )
    parts = [f"{quiet[status]:,} {words}" for status, words in _QUIET.items() if quiet[status]]
    parts.append(f"{len(troubled) or 'none'} needing attention")
    listed = streams if everything or len(streams) <= FEW_STREAMS else troubled
    more = " `--all` lists every one." if len(listed) < len(streams) else ""
    say(f"{counted(len(streams), 'stream')}: {', '.join(parts)}.{more}")
    return _show_table(sorted(listed, key=_urgency)) if listed else None


def _retired(stream: dict[str, Any]) -> bool:
    return stream.get("mode") == "retired"


def _needs_attention(stream: dict[str, Any]) -> bool:
    if _retired(stream):
        return False
    # Ties are routine for a detector that rounds its scores.
    problems = set(_notes(stream)) - {"tied_at_threshold"}
    return bool(problems or stream["status"] not in _QUIET)


def _notes(stream: dict[str, Any]) -> list[str]:
    """Its alerts and warnings, and whether the measured rate's whole interval is over budget."""
    notes, budget = [*stream["alerts"], *stream["warnings"]], stream.get("budget")
    notes += [f"level {n} {s}" for n, s in stream["levels"].items() if s in ("held", "pinned")]
    if budget is not None and stream["measured_fpr"]["low"] > budget:
        notes.append(f"over the {exact_percent(budget)} budget")
    return notes


def _urgency(stream: dict[str, Any]) -> tuple[bool, ...]:
    return not stream["alerts"], not _needs_attention(stream), stream["status"] == "certified"


def _show_table(streams: list[dict[str, Any]]) -> None:
    rows = (
        (
            name_of(s),
            status_text(s),
            number_text(s["threshold"]),
            f"{s['n']:,}",
            "unreliable" if s.get("distorted_by") else rate_text(s["measured_fpr"], counts=False),
            ", ".join(_notes(s)) or None,
        )
        for s in streams
    )
    say()
    print_table(("Stream", "Status", "Threshold", "n", "Measured FPR", "Alerts, warnings"), rows)
    if any(s["threshold"] is not None for s in streams):
        say("\nThresholds are rounded. `guardcal threshold SOURCE` and --json give them in full.")
