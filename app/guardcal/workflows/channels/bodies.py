"""What each kind of channel is posted for a message. PagerDuty may get none, or two."""

import html
from collections.abc import Callable
from typing import Any

from guardcal.domain.alerts import Severity
from guardcal.domain.incidents import PARTS, Message
from guardcal.text.incidents import details, headline, link
from guardcal.workflows.channels.channel import Channel, ChannelKind

PAGERDUTY_SUMMARY_BYTES = 1_024

LISTED_ALERTS = 1_000
"""Keeps a webhook's body within the megabyte that proxies allow by default."""

Body = dict[str, Any]


def _slack(_: Channel, message: Message, url: str) -> list[Body]:
    """Without markup, so that no detector's name can format the message or mention anyone."""
    text = html.escape("\n".join([headline(message), *details(message), url]), quote=False)
    return [{"text": text, "mrkdwn": False, "unfurl_links": False}]


def _pagerduty(channel: Channel, message: Message, url: str) -> list[Body]:
    """A trigger on an open key is only logged, so each severity has a key of its own."""
    incident, lead = message.incident, message.lead

    def event(action: str, severity: Severity) -> Body:
        return {
            "routing_key": channel.routing_key and channel.routing_key.get_secret_value(),
            "event_action": action,
            "dedup_key": f"guardcal_{incident.id}_{severity}",
        }

    if not incident.firing:
        return [event("resolve", message.was or incident.severity)]
    if lead.state == "resolved":
        return []  # A trigger would page again, if someone has resolved the incident by hand.
    title = lead.summary if len(incident.streams) == 1 else headline(message)
    payload = {
        "summary": title.encode()[:PAGERDUTY_SUMMARY_BYTES].decode(errors="ignore"),
        "source": lead.source,
        "severity": incident.severity,
        "timestamp": message.at.isoformat(),
        "component": lead.detector,
        "class": lead.kind,
        "custom_details": {"details": "\n".join([headline(message), *details(message)])},
    }
    links = [{"href": url, "text": "Open in guardcal"}]
    trigger = event("trigger", incident.severity) | {"payload": payload, "links": links}
    return [trigger, event("resolve", "warning")] if message.escalates else [trigger]


def _webhook(_: Channel, message: Message, url: str) -> list[Body]:
    """The plain webhook's message about the leading alert, and its incident beside it."""
    incident, lead = message.incident, message.lead
    brief = ("id", "source", "detector", "kind", "state", "severity")
    data = {name: value for name, value in vars(lead).items() if name not in ("facts", "actions")}
    about = {
        "id": incident.id,
        "state": "firing" if incident.firing else "resolved",
        "severity": incident.severity,
        "summary": "\n".join([headline(message), *details(message)]),
        "url": url,
        "streams": len(set(incident.firing.values())),
        "changes": len(message.alerts),
        "alerts": [
            {n: getattr(a, n) for n in brief} | {n: a.facts.get(n, []) for n in PARTS}
            for a in message.alerts[:LISTED_ALERTS]
        ],
    }
    kind = f"alert.{lead.state}"
    return [{"type": kind, "timestamp": message.at, "data": data, "incident": about}]


_FORMATS: dict[ChannelKind, Callable[[Channel, Message, str], list[Body]]] = {
    "slack": _slack,
    "pagerduty": _pagerduty,
    "webhook": _webhook,
}


def bodies(channel: Channel, message: Message, base_url: str) -> list[Body]:
    return _FORMATS[channel.kind](channel, message, link(message, base_url))
