"""The `guardcal` command."""

import sys

import typer

from guardcal.cli import plan, rates, red_team
from guardcal.cli.audit.command import audit
from guardcal.cli.importing.command import import_file
from guardcal.cli.output import say
from guardcal.domain.errors import GuardcalError

app = typer.Typer(
    help="Certified thresholds and drift alerts for LLM guardrails.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("import")(import_file)
app.add_typer(plan.app, name="plan", rich_help_panel="With no server")
for command in (audit, red_team.red_team, rates.rate, rates.compare):
    app.command(rich_help_panel="With no server")(command)


def main() -> None:
    try:
        app()
    except GuardcalError as error:
        say(f"Error: {error}", stderr=True)
        sys.exit(1)
