"""A flag for each field of a policy, shared by every command that takes one."""

import inspect
import math
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Annotated

import typer

from guardcal.cli.common.flags import Command, with_flags
from guardcal.domain.errors import InvalidInputError

_NUMBER, _BOOLEAN, _PATTERN, _LEVELS = "NUMBER", "true|false", "PATTERN", "NAME=BUDGET,..."

# Each field's help, and the kind of value that it takes.
_FLAGS = {
    "budget": ("The highest false-positive rate, as 0.02.", _NUMBER),
    "confidence": ("The chance of keeping it, as 0.95.", _NUMBER),
    "window_size": ("The most scores in the window.", _NUMBER),
    "max_age_seconds": ("Of the window's scores; or null.", _NUMBER),
    "flag": ("Which side is risky.", "above|below"),
    "on_drift": ("What drift may do.", "follow|tighten"),
    "min_recall": ("Of the stored attacks; or null.", _NUMBER),
    "loosest_threshold": ("Never serve past this; or null.", _NUMBER),
    "strictest_threshold": ("Never go stricter; or null.", _NUMBER),
    "set_aside_groups": ("Leave out abusers.", _BOOLEAN),
    "time_of_day": ("Allow for a daily rhythm.", _BOOLEAN),
    "stale_after_seconds": ("Silence that alerts; or null.", _NUMBER),
    "mode": ("Whether guardrails act on it.", "enforce|shadow|retired"),
    "borrow_from": ("Sources that lend a threshold; or null.", _PATTERN),
    "sibling_by": ("What counts as one lender.", "key|source"),
    "levels": ("More budgets, as block=0.001; or none.", _LEVELS),
}


def with_policy_flags(panel: str, *, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command the flags, under this heading of its help, in place of its `changes`.

    `changes` then holds the fields that were given, as JSON values whose range is unchecked.
    """
    flags = [
        inspect.Parameter(
            field,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                str | None, typer.Option(help=help, metavar=kind, rich_help_panel=panel)
            ],
        )
        for field, (help, kind) in _FLAGS.items()
        if field not in without
    ]

    return lambda command: with_flags(command, "changes", flags, _changes)


def _changes(**typed: str | None) -> dict[str, object]:
    return {field: _value(field, text) for field, text in typed.items() if text is not None}


def _value(field: str, text: str) -> object:
    """A flag's text as the JSON value that was meant."""
    kind = _FLAGS[field][1]
    if kind == _BOOLEAN:
        return {"true": True, "false": False}.get(text.lower(), text)
    if kind in (_NUMBER, _PATTERN) and text.lower() in ("null", "none"):
        return None
    if kind == _LEVELS:
        pairs = [] if text.lower() in ("null", "none") else [p.split("=") for p in text.split(",")]
        if any(len(pair) != 2 for pair in pairs):
            raise InvalidInputError(
                f"--levels takes block=0.001,review=0.05 or none, not {text!r}."
            )
        return {name.strip(): _number(field, budget) for name, budget in pairs}
    return _number(field, text) if kind == _NUMBER else text


def _number(field: str, text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return int(value) if value.is_integer() else value
    option = f"--{field.replace('_', '-')}"
    raise InvalidInputError(f"{option} takes a plain number, such as 0.02 or 5000, not {text!r}.")
