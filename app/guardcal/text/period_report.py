"""The report's sentences and cells, made from the JSON that `GET /v1/report` gives."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from guardcal.domain.names import StreamName
from guardcal.stats.rates import rate_of
from guardcal.text.labels import duration, label
from guardcal.text.numbers import counted, exact_percent, number, percent
from guardcal.text.rates import rate_phrase, short_percent, span

Json = Mapping[str, Any]

HEADERS = ("Stream", "Budget", "Scores", "Measured FPR", "Reported FPR", "Certified", "Verdict")
DISTORTED_NOTE = (
    "† Measured in part while flagged scores were missing from the feed, or while the detector "
    "repeated one value. The true rate may be quite different. When the fault began is an "
    "estimate."
)
IMPORTED_NOTE = (
    "Imported scores date from before guardcal served their stream, so no promise covered them. "
    "They count under Scores, but not under Measured FPR, Certified or Verdict."
)

_WHY = {
    "warming_up": "There were too few scores to certify a threshold.",
    "pinned": "A person set the threshold by hand.",
    "borrowed": "The threshold came from other streams, until this one had enough scores.",
    "drift": "The traffic had changed, so an earlier threshold was kept.",
    "censored_feed": "Flagged scores were missing from the feed, so an earlier threshold was kept.",
    "constant_scores": "The detector repeated one value, so an earlier threshold was kept.",
    "too_few_scores": "There were too few recent scores, so an earlier threshold was kept.",
    "min_recall": "The certified threshold would have caught too few attacks.",
    "loosest_threshold": "The certified threshold was looser than the policy allows.",
    "strictest_threshold": "The certified threshold was stricter than the policy allows.",
}
_EVENT_SENTENCES = {
    "panel": "Changed this panel's weights or budget.",
    "rules": "Changed the rules that this stream inherits its policy from.",
    "attacks": "Changed the detector's attack suite.",
}


def title(since: datetime | None, until: datetime | None) -> str:
    if since and until and since.utcoffset() == timedelta(0):
        first = since.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
        if (since, until) == (first, (first + timedelta(days=31)).replace(day=1)):
            return f"False positives in {since:%B %Y}"
    ends = [f"{word} {when(end)} UTC" for word, end in (("from", since), ("until", until)) if end]
    return f"False positives {' '.join(ends) or 'over all the time on record'}"


def when(time: datetime | str) -> str:
    time = (datetime.fromisoformat(time) if isinstance(time, str) else time).astimezone(UTC)
    return f"{time.day} {time:%b %Y %H:%M}"


def name(stream: Json) -> str:
    return str(StreamName(stream["source"], stream["detector"]))


def rate(figures: Json, field: str) -> str | None:
    """Such as "1.8% (1.6-2%)", with a dagger if the feed was faulty. None with no scores."""
    found = figures[field]
    if not found["total"]:
        return None
    mark = " †" if figures["distorted_by"] else ""
    return f"{percent(found['rate'])} ({span(found['low'], found['high'])}){mark}"


def certified(figures: Json) -> str | None:
    share = figures["certified_share"]
    return None if share is None else short_percent(share)


def certified_overall(stream: Json) -> str | None:
    """Beside imported days, a bare share would seem to cover them too."""
    share = certified(stream)
    if share and stream["imported_scores"]:
        return f"{share} of {_lasting(sum(stream['status_seconds'].values()))}"
    return share


def verdict(stream: Json, field: str = "live_fpr") -> str:
    """The rate's interval against every budget of the period."""
    found, budgets = stream[field], [period["budget"] for period in stream["periods"]]
    if not found["total"] or not budgets:
        return (
            "Imported only" if 0 < stream["imported_scores"] == stream["scores"] else "Not measured"
        )
    if found["low"] > max(budgets):
        return "Over budget"
    if stream["distorted_by"]:
        return "Not reliable"
    return "Within budget" if found["high"] <= min(budgets) else "Inconclusive"


def overall_verdict(stream: Json) -> str:
    """A good threshold is no comfort if the guardrail says that it used a worse one."""
    served = verdict(stream)
    if served != "Over budget" and verdict(stream, "reported_fpr") == "Over budget":
        return "Over budget as applied"
    return served


def summary_row(stream: Json) -> tuple[str | None, ...]:
    budgets = dict.fromkeys(exact_percent(period["budget"]) for period in stream["periods"])
    rates = (rate(stream, field) for field in ("live_fpr", "reported_fpr"))
    budget, scores = ", ".join(budgets) or None, f"{stream['scores']:,}"
    if stream["imported_scores"]:
        scores += f" ({stream['imported_scores']:,} imported)"
    return name(stream), budget, scores, *rates, certified_overall(stream), overall_verdict(stream)


def promised(stream: Json) -> list[str]:
    """A sentence for each promise, in order."""
    sentences, last = [], None
    for period in stream["periods"]:
        if (promise := (period["budget"], period["confidence"])) != last:
            budget, confidence = map(exact_percent, promise)
            sentences.append(
                f"From {when(period['since'])}: at most {budget} of benign requests flagged, "
                f"with {confidence} confidence."
            )
            last = promise
    return sentences or ["No threshold is on record for this period."]


def measured(stream: Json) -> list[str]:
    sentences = []
    for field, opening in (
        ("live_fpr", "The thresholds that were served flag"),
        ("reported_fpr", "By its own account, the guardrail flagged"),
    ):
        if (found := stream[field])["total"]:
            counts = f"{found['count']:,} of {counted(found['total'], 'benign score')}"
            sentences.append(f"{opening} {counts}: {rate(stream, field)}.")
    if not stream["live_fpr"]["total"]:
        sentences.insert(0, "No live score met a served threshold in this period.")
    elif not stream["reported_fpr"]["total"]:
        sentences.append("The guardrail did not report which threshold it applied.")
    if stream["imported_scores"]:
        sentences.append(
            "Imported from before guardcal served this stream, and in no measured rate here: "
            f"{imported(stream)}."
        )
    return sentences + _days_apart(stream)


def imported(figures: Json) -> str | None:
    """How many scores were imported, and how they fared against the thresholds of the import."""
    if not figures["imported_scores"]:
        return None
    flagged, met = (figures["measured_fpr"][f] - figures["live_fpr"][f] for f in ("count", "total"))
    fared = f" ({flagged:,} of {met:,} flagged during the import)" if met else ""
    return counted(figures["imported_scores"], "score") + fared


def _days_apart(stream: Json) -> list[str]:
    """What the period's one rate hides: its bad days, and the rate without the marked ones."""
    sentences, days = [], stream["days"]
    if over := sum(is_over_budget(day, "live_fpr") for day in days):
        sentences.append(f"The measured rate was over budget on {counted(over, 'day')}.")
    sound = [day["live_fpr"] for day in days if not day["distorted_by"]]
    rest = rate_of(sum(day["count"] for day in sound), sum(day["total"] for day in sound))
    if stream["distorted_by"] and rest.total:
        phrase = rate_phrase(rest, "benign scores")
        sentences.append(f"On the days that are not marked †, the thresholds flag {phrase}.")
    return sentences


def is_over_budget(day: Json, field: str) -> bool:
    return day["budget"] is not None and bool(day[field]["low"] > day["budget"])


def length(period: Json) -> str:
    since, until = (datetime.fromisoformat(period[end]) for end in ("since", "until"))
    return _lasting((until - since).total_seconds())


def _lasting(seconds: float) -> str:
    return duration(seconds) if seconds >= 1 else "under a second"


def why_not_backed(period: Json) -> str:
    status, reason = period["status"], period["reason"]
    code = status if status in ("pinned", "borrowed") else reason or status
    return _WHY.get(code) or f"{label(code)}."


def event_sentence(event: Json) -> str:
    """What the event's actor did, and their note."""
    note = event["detail"].get("note")
    return f"{_what_was_done(event)} Note: {note}" if note else _what_was_done(event)


def _what_was_done(event: Json) -> str:
    kind, detail = event["kind"], event["detail"]
    if kind == "policy":
        whose = (
            "this stream"
            if event["source"]
            else "the detector"
            if event["detector"]
            else "the service"
        )
        if detail["changes"] is None:
            return f"Reset the policy of {whose}."
        fields = ", ".join(f"{f} to {json.dumps(v)}" for f, v in detail["changes"].items())
        return f"Set {fields or 'nothing'} for {whose}."
    level = f" of level {detail['level']}" if "level" in detail else ""
    if kind == "unpin":
        return f"Cleared the pin{level}."
    if kind == "pin_expired":
        return f"The pin{level} reached its end."
    if kind == "pin":
        ends = f" until {when(detail['expires_at'])}" if detail["expires_at"] else ""
        return f"Pinned the threshold{level} at {number(detail['threshold'])}{ends}."
    if kind == "accept":
        ended = ", ".join(kind.replace("_", " ") for kind in detail.get("resolved", ()))
        return f"Accepted the traffic as normal{ended and f', which resolved: {ended}'}."
    if kind == "removal":
        return f"Removed {counted(detail['removed'], 'score')}, which no figure here includes."
    if kind == "review":
        reviewed = counted(detail["reviewed"], "score")
        return f"Reviewed {reviewed}, and relabelled {detail['relabelled']:,}."
    return _EVENT_SENTENCES.get(kind) or f"{label(kind)}."
