"""`guardcal remove`."""

from typing import Annotated

import typer

from guardcal.cli.common.flags import NoteOption, OnlyDetector
from guardcal.cli.common.output import say
from guardcal.cli.common.remote import call, require_streams
from guardcal.domain.errors import InvalidInputError
from guardcal.text.numbers import counted


def remove(
    source: Annotated[str | None, typer.Argument(help="The traffic source.")] = None,
    detector: OnlyDetector = None,
    id: Annotated[list[str] | None, typer.Option(help="A score's id; may be repeated.")] = None,
    group: Annotated[str | None, typer.Option(help="One user's or conversation's.")] = None,
    since: Annotated[str | None, typer.Option(help="From this ISO 8601 time on.")] = None,
    until: Annotated[str | None, typer.Option(help="Before this ISO 8601 time.")] = None,
    all_sources: Annotated[bool, typer.Option("--all-sources", help="In every source.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    note: NoteOption = None,
) -> None:
    """Remove scores for good, and undo what they did to the threshold."""
    if (source is None) != all_sources:
        raise InvalidInputError("Give a source or --all-sources.")
    if not id and group is None and since is None and until is None:
        raise InvalidInputError("Say which scores, with --id, --group, --since or --until.")
    body = {"source": source, "detector": detector, "ids": id or None, "group": group}
    body |= {"since": since, "until": until} | ({"note": note} if note else {})
    removed = call("POST", "/v1/scores/remove", body={**body, "dry_run": dry_run})["removed"]
    if not removed:
        require_streams(source, detector)
    scorer = "any detector" if detector is None else f"detector {detector}"
    scope = f"{counted(removed, 'score')} of {scorer} from {source or 'all sources'}"
    say(f"Would remove {scope}. Nothing has changed." if dry_run else f"Removed {scope}.")
