"""`guardcal apply`: make the service match a fleet file."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from guardcal.cli.common.flags import AsJson
from guardcal.cli.common.output import print_json, say
from guardcal.cli.common.remote import call
from guardcal.cli.common.replies import name_of, setting_text
from guardcal.domain.errors import GuardcalError, InvalidInputError
from guardcal.text.numbers import counted, first_few

_MOST_NAMED = 5
"""Of the streams that change in one way: enough to see that the pattern caught the right ones."""


def apply(
    file: Annotated[
        Path,
        typer.Argument(help="YAML or JSON with `rules`, `panels` or both.", show_default=False),
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the changes.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Only show the changes, and exit 1 if there are any.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Replace the service's policy rules and panels with those of a file."""
    from guardcal.files.fleet import read_fleet

    fleet, preview = read_fleet(file, ("rules", "panels")), dry_run or check
    try:
        reply = call("PUT", "/v1/policy/rules", body=fleet.sections, dry_run=preview)
    except GuardcalError as error:
        if (located := fleet.locate(str(error))) == str(error):
            raise
        raise InvalidInputError(f"{located}\nNothing has changed.") from error
    changed = reply["changed"]
    if as_json:
        print_json({"changed": changed, "dry_run": preview, "rules": reply})
    elif not changed:
        say(f"The service matches {file}.")
        _show_overridden(reply)
    else:
        _show_panels(reply)
        _show_rules(reply)
        say(f"\nThe service differs from {file}. Nothing has changed." if preview else "\nApplied.")
    if check and changed:
        raise typer.Exit(1)


def _show_panels(reply: dict[str, Any]) -> None:
    for change in reply["panels"]:
        for sign, panel in (("-", change["old"]), ("+", change["new"])):
            if panel:
                weights = ", ".join(f"{name}: {w:g}" for name, w in panel["detectors"].items())
                budget = f", budget {panel['budget']}" if panel["budget"] else ""
                say(f"{sign} panel {change['name']}: {{{weights}}}{budget}")


def _show_rules(reply: dict[str, Any]) -> None:
    from guardcal.domain.rules import PolicyRule, compare_rules

    old, new = ([PolicyRule(**rule) for rule in reply[key]] for key in ("previous", "rules"))
    for sign, position, rule in compare_rules(old, new):
        if sign != " ":
            fields = ", ".join(f"{f}: {setting_text(value)}" for f, value in rule.policy.items())
            names = f"source {json.dumps(rule.source)}, detector {json.dumps(rule.detector)}"
            say(f"{sign} rule {position + 1}: {names}: {{{fields}}}")
    say(f"\nThe policy changes for {counted(len(reply['streams']), 'existing stream')}.")
    _show_grouped(reply["streams"], _change_text)
    _show_overridden(reply)
    if unmatched := reply["unmatched"]:
        numbers = _first_few([f"rule {number}" for number in unmatched])
        say(f"\nNo stream matches {numbers} yet. If one should, check the spelling.")
    if unguarded := _left_out_of_cutover(reply["streams"]):
        say(
            f"\nWarning: on {counted(len(unguarded), 'source')}, a detector stops enforcing and "
            f"none starts: {_first_few(unguarded)}."
        )


def _left_out_of_cutover(streams: Sequence[Any]) -> list[str]:
    """Where some sources start to enforce a detector: those that only stop enforcing one."""
    modes = [(s["source"], s["changes"]["mode"]) for s in streams if "mode" in s["changes"]]
    starting = {source for source, mode in modes if mode["new"] == "enforce"}
    stopping = {source for source, mode in modes if mode["old"] == "enforce"}
    return sorted(stopping - starting) if starting else []


def _show_overridden(reply: dict[str, Any]) -> None:
    for panel, numbers in reply["overruled"].items():
        rules = _first_few([f"rule {number}" for number in numbers])
        say(f"\nWarning: the budget of panel {panel} is overridden, where it matches, by {rules}.")
    if overridden := reply["overridden"]:
        say(
            f"\nThe rules are overridden on {counted(len(overridden), 'stream')}. "
            "`guardcal policy SOURCE --detector NAME --reset` ends that."
        )
        _show_grouped(overridden, lambda stream: ", ".join(stream["fields"]))


def _change_text(stream: dict[str, Any]) -> str:
    return ", ".join(
        f"{field} {setting_text(change['old'])} -> {setting_text(change['new'])}"
        for field, change in stream["changes"].items()
    )


def _show_grouped(streams: Sequence[Any], describe: Callable[[Any], str]) -> None:
    """Once for all the streams with the same description."""
    groups = defaultdict(list)
    for stream in streams:
        groups[describe(stream)].append(str(name_of(stream)))
    for description, names in groups.items():
        say(f"  {description}\n    {_first_few(names)}")


def _first_few(names: Sequence[str]) -> str:
    return first_few(names, _MOST_NAMED)
