"""What a page tells people to do: about open alerts, and to send their scores."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlencode

from guardcal.domain.alerts import Alert, page_path
from guardcal.domain.names import DEFAULT_DETECTOR, StreamName
from guardcal.runtime.settings import Settings
from guardcal.text.advice import Step, advice_for, command_for
from guardcal.web.dashboard.forms import FORMS


@dataclass(frozen=True)
class Instruction:
    sentence: str
    command: str | None = None
    kind: str | None = None
    page: str | None = None
    """Where the same can be done in the browser."""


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
    steps = tuple(_instruction(step, name, settings) for step in advice.steps)
    # A policy field's name is case-sensitive.
    first, space, rest = advice.what.partition(" ")
    return f"{first if '_' in first else first.capitalize()}{space}{rest}.", steps


def _instruction(step: Step, name: StreamName, settings: Settings) -> Instruction:
    if (action := step.action) is None:
        return Instruction(f"{step.text}.")
    page = page_path(name, action.kind, **action.arguments) if action.kind in FORMS else None
    command = _aimed(command_for(action, name), settings)
    return Instruction(f"{step.text.rstrip(':')}:", command, action.kind, page)


def _aimed(command: str, settings: Settings) -> str:
    """At this service, unless it is where the command line looks anyway."""
    if settings.public_url == Settings.model_fields["public_url"].default:
        return command
    return f"GUARDCAL_URL={shlex.quote(settings.audience.base_url)} {command}"


@dataclass(frozen=True)
class Sending:
    """Three ways to give a stream its scores."""

    post: str
    load: str
    guard: str


def how_to_send(name: StreamName, settings: Settings) -> Sending:
    source, named = name.source, name.detector != DEFAULT_DETECTOR
    query = f"?{urlencode({'detector': name.detector})}" if named else ""
    url = shlex.quote(f"{settings.audience.base_url}/v1/sources/{source}/scores{query}")
    key = ['-H "Authorization: Bearer $GUARDCAL_API_KEY"'] if settings.admin_key else []
    body = """-d '{"scores": [0.0012, 0.0007, 0.031]}'"""
    options = [f"--source={source}", *([f"--detector={name.detector}"] if named else [])]
    detector = f", detector={name.detector!r}" if named else ""
    return Sending(
        post=" \\\n  ".join([f"curl {url}", *key, "-H 'Content-Type: application/json'", body]),
        load=_aimed(shlex.join(["guardcal", "import", "scores.csv", *options]), settings),
        guard=(
            "from guardcal.client import Client\n\n"
            f"guard = Client({settings.audience.base_url!r})"
            f".guard({source!r}{detector}, fallback=0.5)\n"
            "flagged = guard.check(score).flagged"
        ),
    )
