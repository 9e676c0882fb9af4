"""Commands that change a running service: `accept`, `pin`, `policy` and `remove`."""

import json
import math
from contextlib import suppress
from typing import Annotated, Any

import typer

from guardcal.cli.output import print_json, print_table, say
from guardcal.cli.remote import AsJson, Detector, Source, call, stream_path
from guardcal.cli.watch import OnlyDetector, require_streams, show_threshold
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import DEFAULT_DETECTOR, StreamName
from guardcal.text.numbers import counted

_NULL = "null"


def accept(source: Source, detector: Detector = DEFAULT_DETECTOR, as_json: AsJson = False) -> None:
    """Make the changed traffic the new baseline, which ends its alerts and any hold."""
    before = call("GET", stream_path(source, "/threshold"), detector=detector)
    record = call("POST", stream_path(source, "/baseline"), detector=detector)
    if not as_json:
        ended = ", ".join(kind for kind in before["alerts"] if kind not in record["alerts"])
        say(f"Accepted, which resolves {ended}." if ended else "There was no drift to accept.")
    show_threshold(record, as_json)


def pin(
    source: Source,
    detector: Detector = DEFAULT_DETECTOR,
    threshold: Annotated[float | None, typer.Option(help="The number to serve.")] = None,
    version: Annotated[int | None, typer.Option(help="Roll back to this version.")] = None,
    expires_at: Annotated[str | None, typer.Option(help="ISO 8601, with an offset.")] = None,
    note: Annotated[str | None, typer.Option(help="Why, for whoever comes next.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="End the pin.")] = False,
    as_json: AsJson = False,
) -> None:
    """Serve a threshold of your choosing, or go back to the calibrated one."""
    if [threshold is not None, version is not None, clear].count(True) != 1:
        raise InvalidInputError("Give one of --threshold, --version and --clear.")
    if clear and (expires_at or note):
        raise InvalidInputError("--expires-at and --note go with a new pin, not with --clear.")
    if threshold is not None and not math.isfinite(threshold):
        raise InvalidInputError("--threshold must be a finite number.")
    body = {"threshold": threshold, "version": version, "expires_at": expires_at, "note": note}
    method, path = "DELETE" if clear else "PUT", stream_path(source, "/pin")
    show_threshold(call(method, path, body=None if clear else body, detector=detector), as_json)


def _setting(help: str, metavar: str = "NUMBER") -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Changes")


def policy(
    source: Annotated[
        str | None, typer.Argument(help="Left out: the detector's policy, or the service's.")
    ] = None,
    detector: Annotated[str | None, typer.Option(help="The detector, with its version.")] = None,
    budget: Annotated[str | None, _setting("The highest false-positive rate, as 0.02.")] = None,
    confidence: Annotated[str | None, _setting("The chance of keeping it, as 0.95.")] = None,
    window_size: Annotated[str | None, _setting("The most scores in the window.")] = None,
    max_age_seconds: Annotated[str | None, _setting("Of the window's scores; or null.")] = None,
    flag: Annotated[str | None, _setting("Which side is risky.", "above|below")] = None,
    on_drift: Annotated[str | None, _setting("What drift may do.", "follow|tighten")] = None,
    min_recall: Annotated[str | None, _setting("Of the stored attacks; or null.")] = None,
    loosest_threshold: Annotated[str | None, _setting("Never serve past this; or null.")] = None,
    strictest_threshold: Annotated[str | None, _setting("Never go stricter; or null.")] = None,
    set_aside_groups: Annotated[str | None, _setting("Leave out abusers.", "true|false")] = None,
    stale_after_seconds: Annotated[str | None, _setting("Silence that alerts; or null.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to inheriting.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a policy, or change it."""
    typed = {
        "budget": budget,
        "confidence": confidence,
        "window_size": window_size,
        "max_age_seconds": max_age_seconds,
        "flag": flag,
        "on_drift": on_drift,
        "min_recall": min_recall,
        "loosest_threshold": loosest_threshold,
        "strictest_threshold": strictest_threshold,
        "set_aside_groups": set_aside_groups,
        "stale_after_seconds": stale_after_seconds,
    }
    changes = {field: _value(field, text) for field, text in typed.items() if text is not None}
    if reset and changes:
        raise InvalidInputError("Give --reset or changes, not both.")
    method = "DELETE" if reset else "PATCH" if changes else "GET"
    path = "/v1/policy" if source is None else stream_path(source, "/policy")
    reply = call(method, path, body=changes or None, detector=detector)
    if as_json:
        return print_json(reply)
    say(f"The policy of {_whose(source, detector)}:")
    overrides = reply.pop("overrides")
    rows = (
        (
            field,
            value if isinstance(value, str) else json.dumps(value),
            "set here" if field in overrides else "inherited",
        )
        for field, value in reply.items()
    )
    return print_table(("Field", "Value", ""), rows)


def _whose(source: str | None, detector: str | None) -> str:
    if source is not None:
        return f"stream {StreamName(source, detector or DEFAULT_DETECTOR)}"
    if detector is not None:
        return f"detector {detector}, which its streams inherit"
    return "the service, which every stream inherits"


def _value(field: str, text: str) -> object:
    """As the JSON value that was meant. The service judges whether it is allowed."""
    if field in ("flag", "on_drift"):
        return text
    if field == "set_aside_groups":
        return {"true": True, "false": False}.get(text.lower(), text)
    if text.lower() in (_NULL, "none"):
        return None
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return int(value) if value.is_integer() else value
    option = f"--{field.replace('_', '-')}"
    raise InvalidInputError(f"{option} takes a plain number, such as 0.02 or 5000, not {text!r}.")


def remove(
    source: Annotated[str | None, typer.Argument(help="The traffic source.")] = None,
    detector: OnlyDetector = None,
    id: Annotated[list[str] | None, typer.Option(help="A score's id; may be repeated.")] = None,
    group: Annotated[str | None, typer.Option(help="One user's or conversation's.")] = None,
    since: Annotated[str | None, typer.Option(help="From this ISO 8601 time on.")] = None,
    until: Annotated[str | None, typer.Option(help="Before this ISO 8601 time.")] = None,
    all_sources: Annotated[bool, typer.Option("--all-sources", help="In every source.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
) -> None:
    """Remove scores for good, and undo what they did to the threshold."""
    if (source is None) != all_sources:
        raise InvalidInputError("Give a source or --all-sources.")
    if not id and group is None and since is None and until is None:
        raise InvalidInputError("Say which scores, with --id, --group, --since or --until.")
    body = {"source": source, "detector": detector, "ids": id or None, "group": group}
    body |= {"since": since, "until": until}
    removed = call("POST", "/v1/scores/remove", body={**body, "dry_run": dry_run})["removed"]
    if not removed:
        require_streams(source, detector)
    scorer = "any detector" if detector is None else f"detector {detector}"
    scope = f"{counted(removed, 'score')} of {scorer} from {source or 'all sources'}"
    say(f"Would remove {scope}. Nothing has changed." if dry_run else f"Removed {scope}.")
