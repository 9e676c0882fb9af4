"""A channel's message in words. It is plain text, which each kind of channel must escape."""

import shlex
from collections.abc import Sequence

from guardcal.domain.alerts import Alert
from guardcal.domain.incidents import SHIFT, Incident, Message
from guardcal.domain.names import StreamName
from guardcal.text.labels import label
from guardcal.text.numbers import counted, first_few, some_of

LISTED_STREAMS = 10

_LIKELY = {
    SHIFT: "the detector, or what it is given, may have changed under the same name",
    "stuck": "the detector is probably down",
    "stale": "a guardrail that they share may be down, or unable to reach guardcal",
}


def headline(message: Message) -> str:
    """One line, such as "Critical: Detector stuck on 30 streams of injection@v2"."""
    incident, lead = message.incident, message.lead
    if not incident.firing:
        return f"Resolved: {_what(message)} on {_where(incident, incident.streams)}"
    if lead.state == "resolved":
        return f"Partly resolved: {_what(message)} on {_where(incident, _resolved(message))}"
    urgency = "Now critical" if message.escalates else incident.severity.capitalize()
    return f"{urgency}: {_what(message)} on {_where(incident, _firing(incident))}"


def details(message: Message) -> list[str]:
    """The paragraphs under the headline."""
    incident, lead = message.incident, message.lead
    firing, still = _firing(incident), set(incident.firing.values())
    ended = [name for name in _resolved(message) if name not in still]
    over = [f"Resolved: {_listed(ended)}."] if ended and len(incident.streams) > 1 else []
    if lead.state == "resolved":
        return over + ([f"Still has an alert open: {_listed(firing)}."] if firing else [])
    if len(firing) == 1:
        return [alert.summary for alert in message.alerts if alert.state == "firing"] + over
    likely = _LIKELY.get(incident.cause.kind, "look for what they share")
    shared = all(name.detector == incident.cause.detector for name in firing)
    only = [f"--detector={incident.cause.detector}"] if shared else []
    return [
        f"These began together, so they probably have one cause: {likely}.",
        f"Streams: {_listed(firing)}. `{shlex.join(['guardcal', 'alerts', *only])}` lists them.",
        f"For example, {lead.summary}",
        *over,
    ]


def link(message: Message, base_url: str) -> str:
    """The stream's page, or for several the overview."""
    return message.lead.url if len(message.incident.streams) == 1 else f"{base_url}/"


def _what(message: Message) -> str:
    incident = message.incident
    if len(incident.streams) > 1 or not incident.firing:
        return "Scores moved" if incident.cause.kind == SHIFT else label(incident.cause.kind)
    alike = (alert for alert in message.alerts if alert.state == message.lead.state)
    return ", ".join(dict.fromkeys(label(alert.kind) + _parts(alert) for alert in alike))


def _parts(alert: Alert) -> str:
    if levels := alert.facts.get("levels"):
        where = f"at {some_of('level', levels)}"
        return f" {where}" if "level" in alert.facts else f" (also {where})"
    members = alert.facts.get("members")
    return f" for {some_of('member', members)}" if members else ""


def _where(incident: Incident, streams: Sequence[StreamName]) -> str:
    if len(streams) == 1:
        return str(streams[0])
    detector = incident.cause.detector
    return counted(len(streams), "stream") + (f" of the detector {detector}" if detector else "")


def _firing(incident: Incident) -> list[StreamName]:
    return list(dict.fromkeys(incident.firing.values()))


def _resolved(message: Message) -> list[StreamName]:
    names = (StreamName(a.source, a.detector) for a in message.alerts if a.state == "resolved")
    return list(dict.fromkeys(names))


def _listed(streams: Sequence[StreamName]) -> str:
    return first_few(streams, LISTED_STREAMS)
