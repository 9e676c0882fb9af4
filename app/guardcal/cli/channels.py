"""`guardcal channels`."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Annotated

import typer

from guardcal.cli.common.output import say
from guardcal.domain.errors import GuardcalError, InvalidInputError

app = typer.Typer(help="Check the channels in GUARDCAL_CHANNELS.", no_args_is_help=True)

_FIXES = {
    400: "Check its kind, and for PagerDuty the routing_key.",
    410: "Its destination is gone, or the Slack channel is archived.",
    429: "It is busy: try again shortly.",
}


@app.command("test")
def send_trials(
    numbers: Annotated[
        list[int] | None,
        typer.Argument(help="Places in the list, from 1.", show_default="all"),
    ] = None,
) -> None:
    """Send a trial message to each channel, from here. It may page someone."""
    from guardcal.runtime.settings import load_settings
    from guardcal.workflows.channels.tell import send_trial

    settings = load_settings()
    if not settings.channels:
        raise GuardcalError("GUARDCAL_CHANNELS is not set. Give this command the service's value.")
    if not all(1 <= number <= len(settings.channels) for number in numbers or ()):
        raise InvalidInputError(f"The channels are numbered from 1 to {len(settings.channels)}.")
    for caution in settings.cautions():
        say(f"Warning: {caution}", stderr=True)
    wanted = {settings.channels[number - 1].id for number in numbers or ()}
    destinations = [
        destination
        for destination in settings.destinations
        if destination.channel.id in wanted or not wanted
    ]
    with ThreadPoolExecutor(len(destinations)) as pool:
        failures = list(
            pool.map(lambda destination: send_trial(destination, datetime.now(UTC)), destinations)
        )
    for destination, failure in zip(destinations, failures, strict=True):
        fix = failure and _FIXES.get(failure.status or 0, "Check its url, and that it is up.")
        say(
            f"Channel {destination.name}: "
            + (f"failed with {failure.cause}. {fix}" if failure else "sent.")
        )
    if any(failures):
        raise typer.Exit(1)
