"""`guardcal alerts`."""

from typing import Annotated

import typer

from guardcal.cli.common.flags import AsJson, OnlyDetector, OnlySource
from guardcal.cli.common.output import print_json, say
from guardcal.cli.common.remote import call_pages, require_streams
from guardcal.cli.common.replies import time_text


def alerts(
    source: OnlySource = None,
    detector: OnlyDetector = None,
    everything: Annotated[bool, typer.Option("--all", help="Resolved ones too.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the alerts that are firing, the critical ones first."""
    state = None if everything else "firing"
    found = call_pages("/v1/alerts", "alerts", source=source, detector=detector, state=state)
    if not found:
        require_streams(source, detector)
    if as_json:
        return print_json({"alerts": found})
    if not everything:
        found.sort(key=lambda alert: alert["severity"] != "critical")
    for alert in found:
        ended = f" to {time_text(alert['resolved_at'])}" if alert["resolved_at"] else ""
        label = "resolved" if alert["resolved_at"] else alert["severity"].upper()
        say(f"{label} {alert['kind']}, from {time_text(alert['started_at'])}{ended}")
        say(f"  {alert['summary']}\n  {alert['url']}\n")
    return None if found else say("No alerts." if everything else "No alerts are firing.")
