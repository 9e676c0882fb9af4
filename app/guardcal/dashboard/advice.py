"""An alert's summary, cut into what happened and commands that can be pasted."""

import re
import shlex
from dataclasses import dataclass

from guardcal.domain.alerts import Alert
from guardcal.domain.names import StreamName
from guardcal.runtime.settings import Settings

# A backtick inside shell quotes is part of the detector's name, and does not end the command.
_STEP = re.compile(
    r"""(?P<lead>.*?)`(?P<command>guardcal (?:'[^']*'|"'"|[^`'"])*)`"""
    r"(?:, (?P<effect>which [^;.`]*))?[;.,]? ?"
)


@dataclass(frozen=True)
class Step:
    lead: str
    command: str
    effect: str | None


@dataclass(frozen=True)
class Advice:
    alert: Alert
    what: str
    steps: list[Step]
    rest: str


def advice(alert: Alert, settings: Settings) -> Advice:
    # The name goes first: it is the user's own text, and could pass for a command.
    text = alert.summary.removeprefix(f"{StreamName(alert.source, alert.detector)}: ")
    sentences, _, _ = text.partition("`")
    what = sentences.rpartition(". ")[0] + "." if ". " in sentences else ""
    text = text.removeprefix(what).strip()
    steps = [
        Step(_sentence(step["lead"]), _aimed(step["command"], settings), step["effect"])
        for step in _STEP.finditer(text)
    ]
    return Advice(alert, _sentence(what), steps, _sentence(_STEP.sub("", text)))


def _sentence(text: str) -> str:
    text = text.strip(" :")
    return text[:1].upper() + text[1:]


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
