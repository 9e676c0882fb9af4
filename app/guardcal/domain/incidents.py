"""Grouping alerts of one cause into an incident, and deciding when a channel hears of it.

The first alert goes at once, and so do a rise to critical and the incident's end. The changes
between them wait for a lull, and go together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from guardcal.domain.alerts import Alert, Severity
from guardcal.domain.names import StreamName
from guardcal.domain.times import to_micros

JOINS_WITHIN = timedelta(minutes=15)
"""An alert that comes longer after the last one is news, though the old incident is open."""

LONGEST_WAIT = timedelta(minutes=5)
"""So that a steady trickle of alerts, with no lull, is still reported."""

PARTS = ("levels", "members")
"""The facts that say which parts of a stream or panel an alert is about."""

NOTICED = (*PARTS, "level")
"""The facts that a notice keeps. `level` is there only if the main budget is not concerned."""

SHIFT = "shift"
_SHIFTS = ("median_drift", "p99_drift", "budget_breach")
"""One move of the scores raises these together."""

_OF_THE_FEED = ("stale", "late_scores", "not_applied", "censored_feed")
"""These are faults of a guardrail, which hit every detector that it runs."""


@dataclass(frozen=True)
class Cause:
    kind: str
    """`SHIFT`, or a kind of alert."""
    detector: str | None


@dataclass(frozen=True)
class Incident:
    """Alerts that share a cause, as far as one channel has been told of them."""

    id: str
    cause: Cause
    opened_at: datetime
    grew_at: datetime
    severity: Severity
    """The highest so far."""
    firing: dict[int, StreamName] = field(default_factory=dict)
    """By alert id. The incident is over when none is left."""
    streams: tuple[StreamName, ...] = ()
    """All that it has reached."""


@dataclass(frozen=True)
class Notice:
    """An alert as it was when it opened, rose to critical or resolved."""

    id: int
    at: datetime
    alert: Alert


@dataclass(frozen=True)
class Message:
    id: str
    at: datetime
    incident: Incident
    """With this message's changes made."""
    was: Severity | None
    """The incident's severity as last told; None in its first message."""
    alerts: tuple[Alert, ...]
    """Those that have changed since the last message, each as it is now."""

    @property
    def escalates(self) -> bool:
        return self.was not in (None, self.incident.severity)

    @property
    def lead(self) -> Alert:
        """The change that matters most: firing before resolved, then critical, then first."""
        return max(self.alerts, key=lambda a: (a.state == "firing", a.severity == "critical"))


@dataclass(frozen=True)
class Agenda:
    """What a channel does next."""

    incidents: tuple[Incident, ...]
    message: Message | None
    done: list[int]
    """The notices that are in the message, or that need none."""
    due_at: datetime | None
    """When to look again, if no other notice comes."""


def cause_of(alert: Alert) -> Cause:
    """A panel's alert about a member shares its cause with that detector's own streams."""
    detector, *_ = alert.facts.get("members") or [alert.detector]
    kind = SHIFT if alert.kind in _SHIFTS else alert.kind
    return Cause(kind, None if kind in _OF_THE_FEED else detector)


def agenda(
    incidents: Sequence[Incident], notices: Sequence[Notice], now: datetime, lull: timedelta
) -> Agenda:
    """The oldest message that is due, given the open incidents and the notices in order."""
    drafts, strays = _sorted_into_incidents(incidents, notices)
    news = sorted((draft for draft in drafts if draft.notices), key=lambda d: d.notices[0].id)
    times = [draft.due_at(lull) or now for draft in news]
    due = next((draft for draft, at in zip(news, times, strict=True) if at <= now), None)
    if due is None:
        return Agenda(tuple(incidents), None, strays, min(times, default=None))
    if due.was is None:
        # One that has come and gone is still told as firing first.
        firing = [notice for notice in due.notices if notice.alert.state == "firing"]
        due = _Draft(due.start, None)
        for notice in firing:
            due.add(notice)
    message, others = due.message(), (each for each in incidents if each.id != due.start.id)
    still_open = (*others, message.incident) if due.firing else tuple(others)
    return Agenda(still_open, message, strays + [notice.id for notice in due.notices], now)


class _Draft:
    """An incident, and the notices about it that the channel has yet to be told of."""

    def __init__(self, start: Incident, was: Severity | None) -> None:
        self.start, self.was, self.notices = start, was, list[Notice]()
        self.firing, self.grew_at = dict(start.firing), start.grew_at

    def takes(self, notice: Notice) -> bool:
        return bool(self.firing) and notice.at - self.grew_at <= JOINS_WITHIN

    def add(self, notice: Notice) -> None:
        self.notices.append(notice)
        alert = notice.alert
        if alert.state == "resolved":
            del self.firing[alert.id]
        elif alert.id not in self.firing:
            self.firing[alert.id] = StreamName(alert.source, alert.detector)
            self.grew_at = notice.at

    @property
    def severity(self) -> Severity:
        told = (notice.alert for notice in self.notices if notice.alert.id in self.firing)
        return "critical" if any(a.severity == "critical" for a in told) else self.start.severity

    def due_at(self, lull: timedelta) -> datetime | None:
        """None for at once. The lull that it waits for grows with the incident's age."""
        if self.severity != self.was or not self.firing:
            return None
        first, last = self.notices[0].at, self.notices[-1].at
        return min(last + max(lull, first - self.start.opened_at), first + LONGEST_WAIT)

    def message(self) -> Message:
        alerts = tuple({notice.alert.id: notice.alert for notice in self.notices}.values())
        last = self.notices[-1]
        reached = (*self.start.streams, *(StreamName(a.source, a.detector) for a in alerts))
        incident = replace(
            self.start,
            grew_at=self.grew_at,
            severity=self.severity,
            firing=self.firing,
            streams=tuple(dict.fromkeys(reached)),
        )
        return Message(f"msg_{incident.id}_{last.id}", last.at, incident, self.was, alerts)


def _sorted_into_incidents(
    incidents: Sequence[Incident], notices: Sequence[Notice]
) -> tuple[list[_Draft], list[int]]:
    """Also gives the notices that resolve an alert which the channel never heard of."""
    drafts, strays = [_Draft(each, each.severity) for each in incidents], []
    holding = {alert_id: draft for draft in drafts for alert_id in draft.firing}
    newest = {draft.start.cause: draft for draft in sorted(drafts, key=lambda d: d.grew_at)}
    reaching = {(d.start.cause.kind, name): d for d in drafts for name in d.firing.values()}
    for notice in notices:
        alert, cause = notice.alert, cause_of(notice.alert)
        name = StreamName(alert.source, alert.detector)
        if alert.state == "resolved":
            if draft := holding.pop(alert.id, None):
                draft.add(notice)
            else:
                strays.append(notice.id)
            continue
        if alert.id not in holding:
            # A panel's breach names no member, but belongs with its member's drift.
            related = (newest.get(cause), reaching.get((cause.kind, name)))
            draft = next((each for each in related if each and each.takes(notice)), None)
            if draft is None:
                # With the time, since two services may share a pager and number alerts alike.
                key = f"{alert.id}_{to_micros(notice.at)}"
                draft = _Draft(Incident(key, cause, notice.at, notice.at, alert.severity), None)
                drafts.append(draft)
                newest[cause] = draft
            holding[alert.id] = reaching[cause.kind, name] = draft
        holding[alert.id].add(notice)
    return drafts, strays
