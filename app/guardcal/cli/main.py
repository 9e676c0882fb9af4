"""The `guardcal` command."""

import sys

import typer

from guardcal.cli.output import say
from guardcal.domain.errors import GuardcalError

app = typer.Typer(
    help="Certified thresholds and drift alerts for LLM guardrails.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app()
    except GuardcalError as error:
        say(f"Error: {error}", stderr=True)
        sys.exit(1)
