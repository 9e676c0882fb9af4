"""Open alerts as a page shows them: what happened, and commands that can be pasted."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from guardcal.domain.alerts import Alert
from guardcal.domain.names import StreamName
from guardcal.runtime.settings import Settings
from guardcal.text.advice import advice_for, command_for


@dataclass(frozen=True)
class Instruction:
    sentence: str
    commands: tuple[str, ...]


@dataclass(frozen=True)
class Remedy:
    """For the alerts that share one, as a median's and a p99's drift often do."""

    alerts: list[tuple[Alert, str]]
    """Each with what happened."""
    steps: tuple[Instruction, ...]


def advise(alerts: Iterable[Alert], settings: Settings) -> list[Remedy]:
    """Critical first."""
    remedies: dict[tuple[Instruction, ...], list[tuple[Alert, str]]] = {}
    for alert in sorted(alerts, key=lambda alert: (alert.severity != "critical", alert.id)):
        what, steps = _told(alert, settings)
        remedies.setdefault(steps, []).append((alert, what))
    return [Remedy(told, steps) for steps, told in remedies.items()]


def _told(alert: Alert, settings: Settings) -> tuple[str, tuple[Instruction, ...]]:
    if not alert.facts:
        return alert.summary, ()
    advice, name = advice_for(alert), StreamName(alert.source, alert.detector)
    steps = tuple(
        Instruction(
            f"{step.text.rstrip(':')}:", (_aimed(command_for(step.action, name), settings),)
        )
        if step.action
        else Instruction(f"{step.text}.", ())
        for step in advice.steps
    )
    # A policy field's name is case-sensitive.
    first, space, rest = advice.what.partition(" ")
    return f"{first if '_' in first else first.capitalize()}{space}{rest}.", steps


def _aimed(command: str, settings: Settings) -> str:
    """At this service, unless it is where the command line looks anyway."""
    if settings.public_url == Settings.model_fields["public_url"].default:
        return command
    return f"GUARDCAL_URL={shlex.quote(settings.audience.base_url)} {command}"


def first_post(settings: Settings) -> str:
    url = shlex.quote(f"{settings.audience.base_url}/v1/sources/support-chat/scores")
    key = ['-H "Authorization: Bearer $GUARDCAL_API_KEY"'] if settings.admin_key else []
    body = """-d '{"scores": [0.0012, 0.0007, 0.031]}'"""
    return " \\\n  ".join([f"curl {url}", *key, "-H 'Content-Type: application/json'", body])
