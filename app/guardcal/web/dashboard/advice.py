"""An alert's summary, cut into what happened and commands that can be pasted."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from guardcal.domain.alerts import Alert
from guardcal.domain.names import StreamName
from guardcal.runtime.settings import Settings

# A backtick or a full stop inside shell quotes is part of the detector's name.
_COMMAND = re.compile(r"""`(guardcal (?:'[^']*'|"'"|[^`'"])*)`""")
_SLOT = "\0"


@dataclass(frozen=True)
class Step:
    sentence: str
    commands: tuple[str, ...]


@dataclass(frozen=True)
class Advice:
    """For the alerts that have one remedy, as a median's and a p99's drift often do."""

    alerts: list[tuple[Alert, str]]
    """Each with what happened."""
    steps: tuple[Step, ...]


def advise(alerts: Iterable[Alert], settings: Settings) -> list[Advice]:
    """Critical first."""
    remedies: dict[tuple[Step, ...], list[tuple[Alert, str]]] = {}
    for alert in sorted(alerts, key=lambda alert: (alert.severity != "critical", alert.id)):
        what, steps = _cut(alert, settings)
        remedies.setdefault(steps, []).append((alert, what))
    return [Advice(told, steps) for steps, told in remedies.items()]


def _cut(alert: Alert, settings: Settings) -> tuple[str, tuple[Step, ...]]:
    # The name goes first: it is the user's own text, and could pass for a command.
    text = alert.summary.removeprefix(f"{StreamName(alert.source, alert.detector)}: ")
    commands = (_aimed(command, settings) for command in _COMMAND.findall(text))
    # The second sentence says what is being served, which the page shows in full.
    what, *rest = _COMMAND.sub(_SLOT, text).removesuffix(".").split(". ")
    steps = (Step(_sentence(s), tuple(islice(commands, s.count(_SLOT)))) for s in rest[1:])
    return _sentence(what), tuple(steps)


def _sentence(text: str) -> str:
    stop = ":" if _SLOT in text else "."
    text = text.removesuffix(_SLOT).rstrip(" :").replace(_SLOT, "this command")
    # Not a policy field, whose name is case-sensitive.
    return re.sub(r"^[a-z](?=[a-z]* )", lambda first: first[0].upper(), text) + stop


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
