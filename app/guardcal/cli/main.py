"""The `guardcal` command."""

import sys

import typer

from guardcal.cli import keys, plan, rates, red_team, review, serve, steer, watch
from guardcal.cli.audit.command import audit
from guardcal.cli.importing.command import import_file
from guardcal.cli.output import say
from guardcal.cli.report.command import report
from guardcal.domain.errors import GuardcalError

app = typer.Typer(
    help="Certified thresholds and drift alerts for LLM guardrails.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command(rich_help_panel="Run the service")(serve.serve)
app.command(rich_help_panel="Run the service")(serve.migrate)
app.command("import")(import_file)
app.command()(watch.threshold)
app.command()(watch.status)
app.command()(watch.drift)
app.command()(watch.alerts)
app.command()(report)
app.command()(steer.accept)
app.command()(steer.pin)
app.command()(steer.policy)
app.command()(steer.remove)
app.add_typer(review.app, name="review")
app.add_typer(keys.app, name="keys")
app.add_typer(plan.app, name="plan", rich_help_panel="With no server")
for command in (audit, red_team.red_team, rates.rate, rates.compare):
    app.command(rich_help_panel="With no server")(command)


def main() -> None:
    try:
        app()
    except GuardcalError as error:
        say(f"Error: {error}", stderr=True)
        sys.exit(1)
