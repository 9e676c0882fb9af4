"""Keep each stream's decisions apart from its monitors' sums, which can be thrown away.

Release 0.1.0 held both in `state`. Its decisions are written out here as the events that lead
to them, and its sums are dropped. What is being served stays as it is.
"""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Json = dict[str, Any]

ACCEPTED_WITHIN = 1_000
"""When a person accepted was not kept. It is taken to be this many scores after the alarm."""

NEW_IN_RECORD = {
    "set_aside": None,
    "ready_at": None,
    "basis": "window",
    "mode": "enforce",
    "borrowed": None,
}


def upgrade() -> None:
    op.add_column("stream_state", sa.Column("decisions", sa.Text))
    op.add_column("stream_state", sa.Column("published", sa.Text))
    op.add_column("alerts", sa.Column("details", sa.Text))
    op.add_column("receipts", sa.Column("late", sa.BigInteger, nullable=False, server_default="0"))
    connection = op.get_bind()
    calibrated = sa.text("SELECT stream_id FROM stream_state WHERE record IS NOT NULL")
    read = sa.text("SELECT state, record FROM stream_state WHERE stream_id = :id")
    write = sa.text(
        "UPDATE stream_state SET decisions = :decisions, published = :published, record = :record,"
        " state = NULL, revision = revision + 1 WHERE stream_id = :id"
    )
    for stream_id in connection.scalars(calibrated).all():
        text, record = connection.execute(read, {"id": stream_id}).one()
        # A stream with no readable state is calibrated afresh from its scores.
        if (state := readable(text)) is not None:
            record = json.loads(record) | NEW_IN_RECORD
            values = {"decisions": decided(state), "published": served(state), "record": record}
            texts = {name: json.dumps(each, separators=(",", ":")) for name, each in values.items()}
            connection.execute(write, {"id": stream_id, **texts})


def readable(text: str | None) -> Json | None:
    try:
        version, state = json.loads(text or "")
        return state if version == 1 and state["published"] else None
    except (ValueError, TypeError, KeyError):
        return None


def served(state: Json) -> Json:
    published, drift = state["published"], state["drift"]
    filling = drift["baseline"]["summary"] is None and drift["recent"]["waiting"]
    end = drift["recent"]["seq"][-1] if filling else drift["baseline"]["end"]
    findings = [
        {name: each[name] for name in ("kind", "severity", "direction")}
        | {"facts": {}, "actions": []}
        for each in published["findings"]
    ]
    return {
        "policy": state["policy"],
        "published": {
            "summary": published["summary"],
            "findings": findings,
            "bounds": published["bounds"],
            "span": published["span"],
            "baseline": [state["baseline_after"] + 1, end],
            "baseline_read_through": end,
        },
    }


def decided(state: Json) -> Json:
    accepted = any(restart["cause"] == "accepted" for restart in state["restarts"])
    start = {} if accepted else {"baseline_after": state["baseline_after"]}
    entries = [entry for restart in state["restarts"] for entry in restarted(state, restart)]
    return {
        "cursor": state["cursor"],
        "journal": {"start": start, "entries": entries + drifting(state) + alerting(state)},
        "fallbacks": [{"seq": mark["seq"], "risks": {"": mark["risk"]}} for mark in state["trail"]],
        "lingering": {},
    }


def entry(kind: str, verb: str, found: Json, began: Json, facts: Json | None = None) -> Json:
    event = {"kind": kind, "verb": verb, "found": found, "began": began, "facts": facts or {}}
    return {"event": event}


def moment(seq: int, at: str) -> Json:
    return {"seq": seq, "at": at}


def restarted(state: Json, restart: Json) -> list[Json]:
    seq, at = restart["seq"], restart["at"]
    start, began = moment(seq, at), moment(restart["began"], at)
    if restart["cause"] == "drift":
        shift = state["drift"]["restart"] or {}
        move = {"quantile": "median", "direction": "up"}
        if shift.get("alarm") == seq:
            move, began = (
                {name: shift[name] for name in move},
                moment(shift["began"], shift["began_at"]),
            )
        return [entry("change", "noted", start, began, move) | {"window": restart["replaced"]}]
    if restart["cause"] == "censored_feed":
        raised = entry("censored_feed", "raised", began, began, {"risk": last_risk(state)})
        return [raised, entry("censored_feed", "cleared", start, start)]
    if restart["cause"] == "settled":
        return [entry("settled", "noted", start, start, {"start": seq})]
    changes = [*state["restarts"], *state["drift"]["shifts"]]
    later = [change["began"] for change in changes if change["began"] > seq]
    found = moment(min(seq + ACCEPTED_WITHIN, state["cursor"], *later), at)
    return [entry("accepted", "noted", found, start)]


def drifting(state: Json) -> list[Json]:
    drift, ceiling, entries = state["drift"], state["ceiling"], []
    for shift in drift["shifts"]:
        found = moment(shift["alarm"], shift["alarm_at"])
        began, kind = moment(shift["began"], shift["began_at"]), f"{shift['quantile']}_drift"
        good = None if ceiling is None else {"seq": shift["began"], "risks": {"": ceiling}}
        # A falling p99 sets no ceiling, but keeps that of the rise that it ended.
        if good and (kind, shift["direction"]) == ("p99_drift", "down"):
            entries += [
                entry(kind, "raised", found, began, {"direction": "up"}) | {"last_good": good}
            ]
        facts = {"direction": shift["direction"]}
        entries += [entry(kind, "raised", found, began, facts) | {"last_good": good}]
    for quantile, since in drift["calm_since"]:
        calm = moment(state["cursor"], since)
        entries += [entry("calm", "noted", calm, calm, {"kind": f"{quantile}_drift", "calm": True})]
    return entries


def alerting(state: Json) -> list[Json]:
    at, entries = state["published"]["record"]["computed_at"], []
    breach, censor, after = state["breach"], state["censor"], state["breach_after"]
    if after:
        entries += [entry("replaced", "noted", moment(after, at), moment(after, at))]
    if breach["firing"]:
        began = moment(max(state["cursor"] - breach["total"], after), at)
        facts = {"count": breach["count"], "total": breach["total"]}
        entries += [entry("budget_breach", "raised", moment(state["cursor"], at), began, facts)]
    if censor["fired"] is not None:
        found, began = moment(censor["fired"], at), moment(censor["began"], at)
        risk = censor["band"]["threshold"] if censor["band"] else last_risk(state)
        entries += [entry("censored_feed", "raised", found, began, {"risk": risk})]
    return entries


def last_risk(state: Json) -> float:
    return float(state["trail"][-1]["risk"]) if state["trail"] else 0.0
