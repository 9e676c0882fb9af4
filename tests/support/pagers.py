"""Stand-ins for Slack's incoming webhooks and PagerDuty's Events API v2, from their docs."""

from datetime import datetime

from tests.support.receiver import Receiver

ROUTING_KEY = "0123456789abcdef0123456789abcdef"


class Slack(Receiver):
    """Answers 400 to a message with nothing to show."""

    def __init__(self):
        super().__init__(self.take, path="/services/T0/B0/url-credential", reply=b"ok")
        self.channel = {"kind": "slack", "url": self.url}

    def take(self, request):
        shown = any(request.json.get(part) for part in ("text", "blocks", "attachments"))
        return (200 if shown else 400), {}

    @property
    def texts(self):
        return [each.json["text"] for each in list(self.accepted)]


class PagerDuty(Receiver):
    """`pages` has the event that opened each alert, and `open` those not resolved, by key.

    A trigger on an open key changes nothing, and a resolve on any other is dropped.
    """

    def __init__(self):
        super().__init__(self.take, path="/v2/enqueue")
        self.channel = {"kind": "pagerduty", "url": self.url, "routing_key": ROUTING_KEY}
        self.pages, self.open = [], {}

    def take(self, request):
        event = request.json
        if len(request.body) > 512_000 or not _is_valid(event):
            return 400, {}
        key = event["dedup_key"]
        if event["event_action"] == "resolve":
            self.open.pop(key, None)
        elif key not in self.open:
            self.open[key] = event
            self.pages.append(event)
        return 202, {}


def _is_valid(event):
    if event.get("routing_key") != ROUTING_KEY or not 0 < len(event.get("dedup_key", "")) <= 255:
        return False
    if event.get("event_action") != "trigger":
        return event.get("event_action") in ("acknowledge", "resolve")
    payload = event.get("payload", {})
    return (
        0 < len(payload.get("summary", "")) <= 1024
        and payload.get("source")
        and payload.get("severity") in ("critical", "error", "warning", "info")
        and ("timestamp" not in payload or datetime.fromisoformat(payload["timestamp"]))
        and isinstance(payload.get("custom_details", {}), dict)
        and all(link.get("href") for link in event.get("links", ()))
    )
