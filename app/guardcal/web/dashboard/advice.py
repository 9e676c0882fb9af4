"""What a page tells people to do: about open alerts, and to send their scores."""

import json
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from guardcal.domain.alerts import Alert, page_path
from guardcal.domain.names import DEFAULT_DETECTOR, StreamName
from guardcal.domain.panels import panel_of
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
    """Each alert, with a sentence on what happened."""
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


def how_to_send(name: StreamName, settings: Settings, members: Sequence[str] = ()) -> Sending:
    """`members` are a panel's."""
    source, base = name.source, settings.audience.base_url
    body: object = {"scores": [0.0012, 0.0007, 0.031]}
    if members:
        panel, body = panel_of(name.detector), {"requests": [{"scores": dict.fromkeys(members, 0)}]}
        route = f"panels/{panel}/scores"
        options = [f"--panel={panel}", *(f"--score-column={each}" for each in members)]
        guard = f"panel({source!r}, {panel!r}, fallback={dict.fromkeys(members, 0.5)!r})"
    elif name.detector == DEFAULT_DETECTOR:
        route, options, guard = "scores", [], f"guard({source!r}, fallback=0.5)"
    else:
        route = f"scores?{urlencode({'detector': name.detector})}"
        options = [f"--detector={name.detector}"]
        guard = f"guard({source!r}, detector={name.detector!r}, fallback=0.5)"
    post = [
        f"curl {shlex.quote(f'{base}/v1/sources/{source}/{route}')}",
        *(['-H "Authorization: Bearer $GUARDCAL_API_KEY"'] if settings.admin_key else []),
        "-H 'Content-Type: application/json'",
        f"-d {shlex.quote(json.dumps(body))}",
    ]
    load = shlex.join(["guardcal", "import", "scores.csv", f"--source={source}", *options])
    return Sending(
        post=" \\\n  ".join(post),
        load=_aimed(load, settings),
        guard=(
            "from guardcal.client import Client\n\n"
            f"guard = Client({base!r}).{guard}\n"
            f"flagged = guard.check({'scores' if members else 'score'}).flagged"
        ),
    )
