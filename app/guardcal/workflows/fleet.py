"""Replacing the rules and the panels of a whole fleet, together or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from guardcal.domain.access import Caller, Selection
from guardcal.domain.panels import PanelDefinition, detector_of
from guardcal.domain.rules import (
    Inheritance,
    PolicyRule,
    RuleIndex,
    compare_rules,
    patterns_that_differ,
)
from guardcal.storage import events, panels, policies, rules, states, streams
from guardcal.storage.db.database import Connection, Database
from guardcal.storage.policies import Heir
from guardcal.workflows.announce import Audience
from guardcal.workflows.delete import delete_within
from guardcal.workflows.panel_changes import (
    PanelChange,
    defined_panels,
    no_such_panel,
    overruled,
    panel_changes,
    store_panels,
    with_panels,
)
from guardcal.workflows.policy_effects import OwnOverride, StreamChange, effects, mark, mark_panels


@dataclass(frozen=True)
class AppliedRules:
    """`changed` says whether the rules or the panels differ, even if no stream changes yet.

    `streams` are those whose policy changes. `overridden` are those that keep some fields only
    because they set them for themselves; if the rules are unchanged, all that override one.
    `unmatched` numbers the added rules, from 1, that match no stream yet.
    `panels` are those that come, change or go. `overruled` gives, for a panel, the numbers of the
    rules that set another budget than its own.
    """

    dry_run: bool
    changed: bool
    rules: list[PolicyRule]
    previous: list[PolicyRule]
    streams: list[StreamChange]
    overridden: list[OwnOverride]
    unmatched: list[int]
    panels: list[PanelChange]
    overruled: dict[str, list[int]]


def apply_fleet(
    database: Database,
    wanted: Sequence[PolicyRule] | None,
    wanted_panels: Sequence[PanelDefinition] | None,
    caller: Caller,
    now: datetime,
    *,
    dry_run: bool = False,
) -> AppliedRules:
    """A part that is None stays as it is. A dry run refuses the same, and takes no lock."""
    if dry_run:
        with database.read() as connection:
            return _plan(connection, wanted, wanted_panels, now, dry_run=True)[0]
    with database.write() as connection:
        policies.lock(connection)
        applied, reached = _apply(connection, wanted, wanted_panels, now)
        if applied.changed:
            detail = {"rules": applied.rules, "changed": True, "streams": len(applied.streams)}
            detail |= {"panels": applied.panels} if applied.panels else {}
            events.add(connection, "rules", caller, now, detail | {"stream_ids": reached})
    return applied


def set_panel(database: Database, panel: PanelDefinition, caller: Caller, now: datetime) -> None:
    with database.write() as connection:
        policies.lock(connection)
        _replace_panel(connection, panel.name, [panel], caller, now)


def delete_panel(
    database: Database, name: str, audience: Audience, caller: Caller, now: datetime
) -> list[int]:
    """With every source's requests. Gives the ids of those streams."""
    with database.write() as connection:
        policies.lock(connection)
        if panels.weights_of(connection, detector_of(name)) is None:
            raise no_such_panel(name)
        found = streams.names(connection, Selection(detector=detector_of(name)))
        for stream_id, stream in sorted(found.items(), key=lambda item: item[1]):
            delete_within(connection, stream_id, stream, audience, caller, now)
        _replace_panel(connection, name, [], caller, now)
    return list(found)


def _replace_panel(
    connection: Connection, name: str, by: list[PanelDefinition], caller: Caller, now: datetime
) -> None:
    others = [
        each for each in defined_panels(policies.inheritance(connection)) if each.name != name
    ]
    for change in _apply(connection, None, others + by, now)[0].panels:
        detail = {"old": change.old, "new": change.new}
        events.add(connection, "panel", caller, now, detail, detector=detector_of(name))


def _apply(
    connection: Connection,
    wanted: Sequence[PolicyRule] | None,
    wanted_panels: Sequence[PanelDefinition] | None,
    now: datetime,
) -> tuple[AppliedRules, list[int]]:
    """Also gives the ids of the streams that it changes."""
    applied, changed, new = _plan(connection, wanted, wanted_panels, now, dry_run=False)
    rules.save(connection, applied.rules)
    reweighted = store_panels(connection, applied.panels, new)
    states.invalidate(connection, reweighted, now)
    mark(connection, changed, now)
    edited = (
        r.policy for sign, _, r in compare_rules(applied.previous, applied.rules) if sign != " "
    )
    mark_panels(connection, edited, now)
    return applied, sorted({*changed, *reweighted})


def _plan(
    connection: Connection,
    wanted: Sequence[PolicyRule] | None,
    wanted_panels: Sequence[PanelDefinition] | None,
    now: datetime,
    *,
    dry_run: bool,
) -> tuple[AppliedRules, dict[int, StreamChange], Inheritance]:
    old = policies.inheritance(connection)
    edits = [] if wanted_panels is None else panel_changes(connection, old, wanted_panels)
    new = with_panels(old if wanted is None else replace(old, index=RuleIndex(wanted)), edits)
    new.check_future_streams()
    before, after = list(old.index.rules), list(new.index.rules)
    patterns = patterns_that_differ(before, after) | {("*", detector_of(e.name)) for e in edits}
    heirs = policies.heirs_matching(connection, patterns)
    changed, overridden = effects(heirs, old, new, now)
    if before == after:
        overridden = _overriding(policies.heirs_with_overrides(connection), new.index)
    applied = AppliedRules(
        dry_run=dry_run,
        changed=before != after or bool(edits),
        rules=after,
        previous=before,
        streams=list(changed.values()),
        overridden=overridden,
        unmatched=_unmatched(heirs, before, new.index),
        panels=edits,
        overruled=overruled(new),
    )
    return applied, changed, new


def _overriding(heirs: Sequence[Heir], index: RuleIndex) -> list[OwnOverride]:
    """The streams that set a field to another value than the rules give it."""
    found = []
    for heir in heirs:
        matched = (index.rules[position].policy for position in index.for_stream(heir.name))
        ruled = {field: value for policy in matched for field, value in policy.items()}
        if fields := [f for f, value in heir.own.items() if ruled.get(f, value) != value]:
            found.append(OwnOverride(heir.name.source, heir.name.detector, fields))
    return found


def _unmatched(heirs: Sequence[Heir], before: Sequence[PolicyRule], index: RuleIndex) -> list[int]:
    """A misspelt name is a valid pattern, so only this gives it away."""
    added = {position for sign, position, _ in compare_rules(before, index.rules) if sign == "+"}
    for heir in heirs:
        if not added:
            break
        added.difference_update(index.for_stream(heir.name))
    return sorted(position + 1 for position in added)
