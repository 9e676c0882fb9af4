"""The `alerts` table."""

import sys
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from guardcal.domain.access import Selection
from guardcal.domain.alerts import Action, Alert, AlertState, Facts, Finding, page_path
from guardcal.domain.names import StreamName
from guardcal.storage.db.database import Connection
from guardcal.storage.db.dialect import selected
from guardcal.storage.db.tables import alerts

_c = alerts.c
_DETAILS = TypeAdapter(tuple[Facts, tuple[Action, ...]])
_OPEN = _c.resolved_at.is_(None)


def reconcile(
    connection: Connection,
    stream_id: int,
    name: StreamName,
    findings: Sequence[tuple[Finding, str]],
    now: datetime,
    base_url: str,
) -> tuple[list[Alert], list[Alert]]:
    """Make the open alerts match the findings and their summaries.

    Gives those that opened or resolved, and those that rose to critical.
    """
    open_here = (_c.stream_id == stream_id) & _OPEN
    ended = alerts.update().where(open_here, _c.kind.not_in([f.kind for f, _ in findings]))
    changed = list(connection.execute(ended.values(resolved_at=now).returning(alerts)))
    before = dict(connection.execute(sa.select(_c.kind, _c.severity).where(open_here)).all())
    risen: list[sa.Row[Any]] = []
    for finding, summary in findings:
        details = _DETAILS.dump_json((finding.facts, finding.actions)).decode()
        values = {"kind": finding.kind, "severity": finding.severity, "summary": summary}
        told = {**values, "direction": finding.direction, "details": details}
        if finding.kind in before:
            lasting = alerts.update().where(open_here, _c.kind == finding.kind)
            row = connection.execute(lasting.values(told).returning(alerts)).one()
            if (before[finding.kind], finding.severity) == ("warning", "critical"):
                risen.append(row)
        else:
            new = {"stream_id": stream_id, "started_at": now, **vars(name), **told}
            changed += connection.execute(alerts.insert().values(new).returning(alerts))
    return [_alert(row, base_url) for row in changed], [_alert(row, base_url) for row in risen]


def listing(
    connection: Connection,
    selection: Selection,
    base_url: str,
    *,
    limit: int,
    state: AlertState | None = None,
    before: int | None = None,
) -> list[Alert]:
    """Newest first."""
    query = sa.select(alerts).where(selected(connection, alerts, selection))
    if state is not None:
        query = query.where(_OPEN if state == "firing" else ~_OPEN)
    if before is not None:
        query = query.where(_c.id < before)
    rows = connection.execute(query.order_by(_c.id.desc()).limit(limit))
    return [_alert(row, base_url) for row in rows]


def firing(connection: Connection, selection: Selection) -> list[Alert]:
    """Every open alert, however many there are. Their `url`s are only paths."""
    return listing(connection, selection, "", limit=sys.maxsize, state="firing")


def of_stream(
    connection: Connection,
    stream_id: int,
    name: StreamName,
    base_url: str,
    limit: int | None = None,
) -> list[Alert]:
    """Open ones first, then newest first. Those of a deleted stream of this name are left out."""
    query = sa.select(alerts).where(_c.source == name.source, _c.stream_id == stream_id)
    rows = connection.execute(query.order_by(_OPEN.desc(), _c.id.desc()).limit(limit))
    return [_alert(row, base_url) for row in rows]


def _alert(row: sa.Row[Any], base_url: str) -> Alert:
    facts, actions = _DETAILS.validate_json(row.details) if row.details else ({}, ())
    return Alert(
        id=row.id,
        source=row.source,
        detector=row.detector,
        kind=row.kind,
        state="resolved" if row.resolved_at else "firing",
        severity=row.severity,
        direction=row.direction,
        summary=row.summary,
        url=base_url + page_path(StreamName(row.source, row.detector)),
        started_at=row.started_at,
        resolved_at=row.resolved_at,
        facts=facts,
        actions=actions,
    )
