"""The `guardcal` command."""

import sys
from typing import Any

import typer
from typer.core import TyperGroup

from guardcal.cli import (
    accept,
    alerts,
    apply,
    attacks,
    channels,
    diff,
    drift,
    keys,
    migrate,
    pin,
    plan,
    policy,
    rates,
    red_team,
    remove,
    review,
    serve,
    status,
    threshold,
)
from guardcal.cli.audit.command import audit
from guardcal.cli.backtest.command import backtest
from guardcal.cli.common.output import say
from guardcal.cli.importing.command import import_file
from guardcal.cli.report import report
from guardcal.domain.errors import GuardcalError


class _BareFlags(TyperGroup):
    """Since 0.29, typer's help shows a flag as `--json <bool>`, as if it took a value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        commands: list[Any] = [self]
        for command in commands:
            commands += getattr(command, "commands", {}).values()
            for parameter in command.get_params(ctx):
                if getattr(parameter, "is_flag", False):
                    parameter.metavar = ""
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_BareFlags,
    help="Certified thresholds and drift alerts for LLM guardrails.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command(rich_help_panel="Run the service")(serve.serve)
app.command(rich_help_panel="Run the service")(migrate.migrate)
app.add_typer(channels.app, name="channels", rich_help_panel="Run the service")
app.command("import")(import_file)
app.command()(threshold.threshold)
app.command()(status.status)
app.command()(drift.drift)
app.command()(alerts.alerts)
app.command()(report)
app.command()(accept.accept)
app.command()(pin.pin)
app.command()(policy.policy)
app.command()(remove.remove)
app.command()(apply.apply)
app.command()(diff.diff)
app.add_typer(attacks.app, name="attacks")
app.add_typer(review.app, name="review")
app.add_typer(keys.app, name="keys")
app.add_typer(plan.app, name="plan", rich_help_panel="With no server")
for command in (audit, backtest, red_team.red_team, rates.rate, rates.compare):
    app.command(rich_help_panel="With no server")(command)


def main() -> None:
    try:
        app()
    except GuardcalError as error:
        say(f"Error: {error}", stderr=True)
        sys.exit(1)
