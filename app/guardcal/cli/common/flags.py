"""The arguments and options that several commands share."""

import functools
from collections.abc import Callable, Collection
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from guardcal.files.options import Layout

Source = Annotated[str, typer.Argument(help="The traffic source.", show_default=False)]
Detector = Annotated[str, typer.Option(help="The detector, with its version.")]
SourceOrPattern = Annotated[
    str, typer.Argument(help="The traffic source, or a pattern: 'free:*'.", show_default=False)
]
DetectorOrAll = Annotated[
    str | None,
    typer.Option(
        help="The detector, with its version.", show_default="default; for a pattern, all"
    ),
]
OnlySource = Annotated[str | None, typer.Option(help="Only this source, or a pattern: 'free:*'.")]
OnlyDetector = Annotated[str | None, typer.Option(help="Only this detector.")]
NoteOption = Annotated[str | None, typer.Option(help="Why, for whoever comes next.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

Budget = Annotated[float, typer.Option(help="The highest acceptable false-positive rate.")]
Confidence = Annotated[float, typer.Option(help="The confidence of bounds and intervals.")]
HtmlReport = Annotated[
    Path | None, typer.Option(help="Write a self-contained report with plots to this file.")
]
SourceInFile = Annotated[
    str | None,
    typer.Option(help="The traffic source. If the file names sources: one of them, or a pool."),
]

Command = Callable[..., None]


def with_flags(
    command: Command, parameter: str, flags: Collection[Parameter], build: Callable[..., object]
) -> Command:
    """The command with `flags` in place of one parameter, which gets `build` of their values."""
    own = [p for p in signature(command).parameters.values() if p.name != parameter]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *flags)]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        value = build(**{flag.name: arguments.pop(flag.name) for flag in flags})
        command(**{parameter: value}, **arguments)

    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def with_layout(command: Command) -> Command:
    """Give a command every flag of `Layout`, in place of its `layout` parameter."""
    return with_flags(command, "layout", signature(Layout).parameters.values(), Layout)
