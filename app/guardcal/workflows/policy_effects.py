"""What a change of policy does to the streams that it reaches."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from guardcal.domain.errors import ConflictError
from guardcal.domain.policy import (
    BESIDE_THE_WINDOW,
    MAIN,
    Overrides,
    Policy,
)
from guardcal.domain.rules import (
    Inheritance,
)
from guardcal.storage import panels, states
from guardcal.storage.db.database import Connection
from guardcal.storage.policies import Heir


@dataclass(frozen=True)
class FieldChange:
    old: Any
    new: Any


@dataclass(frozen=True)
class StreamChange:
    source: str
    detector: str
    changes: dict[str, FieldChange]


@dataclass(frozen=True)
class OwnOverride:
    source: str
    detector: str
    fields: list[str]


def effects(
    heirs: Sequence[Heir], old: Inheritance, new: Inheritance, now: datetime
) -> tuple[dict[int, StreamChange], list[OwnOverride]]:
    """The streams that change, by id, and those that override a change. Refuses a bad one."""
    changed, overridden = {}, []
    for heir in heirs:
        name, own = heir.name, heir.own
        before, after = old.policy(name, own), new.policy(name, own)
        if changes := _differences(before, after):
            new.check(name, own, f"stream {name}")
            keep_pins(heir, before, after, now, new)
            changed[heir.id] = StreamChange(name.source, name.detector, changes)
        if own:
            beneath = _differences(old.policy(name, {}), new.policy(name, {}))
            if kept := [f for f, change in beneath.items() if own.get(f, change.new) != change.new]:
                overridden.append(OwnOverride(name.source, name.detector, kept))
    return changed, overridden


def _differences(before: Policy, after: Policy) -> dict[str, FieldChange]:
    old = vars(before)
    return {f: FieldChange(old[f], new) for f, new in vars(after).items() if new != old[f]}


def keep_pins(
    heir: Heir, before: Policy, after: Policy, now: datetime, rules: Inheritance | None = None
) -> None:
    """Under the other `flag`, a pin would flag just what it now allows. A level takes its pin."""
    for level in (level for level, pin in heir.pins.items() if pin.holds_at(now)):
        if before.flag != after.flag:
            field, fault = "flag", f"is pinned to flag scores {before.flag} a threshold"
        elif level != MAIN and level not in after.levels:
            field, fault = "levels", f"has a pin on level {level}"
        else:
            continue
        rule = rules.last_rule_to_set(heir.name, {field}) if rules else None
        place = field if rule is None else f"rules[{rule}].policy.{field}"
        raise ConflictError(f"{place}: {heir.name} {fault}. Delete the pin first.")


def mark(connection: Connection, changed: dict[int, StreamChange], now: datetime) -> None:
    """Have these streams recalibrated. A change such as a cutover leaves their windows cached."""
    light = {id for id, stream in changed.items() if stream.changes.keys() <= BESIDE_THE_WINDOW}
    states.touch(connection, list(light), now)
    states.invalidate(connection, list(changed.keys() - light), now)


def mark_panels(
    connection: Connection, edited: Iterable[Overrides], now: datetime, source: str | None = None
) -> None:
    """Members take `flag` from other detectors' policies, so any edit of it may reach a panel."""
    if any("flag" in overrides for overrides in edited):
        states.touch(connection, panels.stream_ids(connection, source), now)
