"""Changing a policy. Each change marks the streams that it reaches for recalibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from guardcal.domain.access import Caller
from guardcal.domain.errors import ConflictError, ForbiddenError
from guardcal.domain.names import StreamName
from guardcal.domain.policy import (
    BESIDE_THE_WINDOW,
    OPERATORS_FIELDS,
    Layers,
    Overrides,
    Policy,
    check_certifiable,
    inherit,
    same_evidence,
)
from guardcal.domain.rules import (
    Inheritance,
    PolicyRule,
    RuleIndex,
    compare_rules,
    patterns_that_differ,
)
from guardcal.domain.stream_limits import StreamLimits
from guardcal.storage import events, policies, rules, states, streams
from guardcal.storage.db.database import Connection, Database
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


@dataclass(frozen=True)
class AppliedRules:
    """`changed` says whether `rules` differ from `previous`, even if no stream changes yet.

    `streams` are those whose policy changes. `overridden` are those that keep some fields only
    because they set them for themselves; if the rules are unchanged, all that override one.
    `unmatched` numbers the added rules, from 1, that match no stream yet.
    """

    dry_run: bool
    changed: bool
    rules: list[PolicyRule]
    previous: list[PolicyRule]
    streams: list[StreamChange]
    overridden: list[OwnOverride]
    unmatched: list[int]


def change_stream_policy(
    database: Database,
    name: StreamName,
    changes: Overrides | None,
    caller: Caller,
    now: datetime,
    limits: StreamLimits,
) -> tuple[int, Layers]:
    """`changes` of None goes back to inheriting. Gives the stream's id and its new layers."""
    for field in OPERATORS_FIELDS:
        if changes and field in changes and not caller.is_operator:
            raise ForbiddenError(f"{field}: needs an admin key that covers every source.")
    with database.write() as connection:
        if changes is None:
            streams.require(connection, name)
        stream_id = streams.ensure(connection, name, now, limits, caller)
        heir = policies.heir(connection, stream_id)
        before = policies.of_stream(connection, stream_id)
        own = _after_reset(heir.own, caller) if changes is None else {**heir.own, **changes}
        after = before | {"stream": own}
        policy = inherit(*after.values())
        check_certifiable(policy, f"stream {name}")
        earlier = inherit(*before.values())
        _keep_pin(heir, earlier, policy, now)
        by_tenant, named = states.set_by_tenant(connection, stream_id), set(changes or ())
        by_tenant = by_tenant - named if caller.is_operator else by_tenant | named
        states.set_overrides(connection, stream_id, own, by_tenant & own.keys(), now)
        if not same_evidence(earlier, policy):
            states.invalidate(connection, [stream_id], now)
        if own != heir.own:
            detail = {"changes": changes, "overrides": own}
            events.add(connection, "policy", caller, now, detail, **vars(name))
    return stream_id, after


def _after_reset(own: Overrides, caller: Caller) -> Overrides:
    """Whoever may not set a field may not drop it either."""
    return {} if caller.is_operator else {f: v for f, v in own.items() if f in OPERATORS_FIELDS}


def change_shared_policy(
    database: Database,
    detector: str | None,
    changes: Overrides | None,
    caller: Caller,
    now: datetime,
) -> Layers:
    """For one detector's streams or, with none named, the whole service."""
    with database.write() as connection:
        policies.lock(connection)
        old = policies.inheritance(connection)
        was = old.service if detector is None else old.detectors.get(detector, {})
        own = {} if changes is None else {**was, **changes}
        policies.save(connection, detector, own)
        new = policies.inheritance(connection)
        check_certifiable(inherit(new.service), "the service")
        for name, overrides in new.detectors.items():
            check_certifiable(inherit(new.service, overrides), f"detector {name!r}")
        new.check_future_streams()
        changed, _ = _effects(policies.heirs_of(connection, detector), old, new, now)
        _mark(connection, changed, now)
        if own != was:
            detail = {"changes": changes, "overrides": own}
            events.add(connection, "policy", caller, now, detail, detector=detector)
        return policies.shared(connection, detector)


def preview_rules(database: Database, wanted: Sequence[PolicyRule], now: datetime) -> AppliedRules:
    """What `replace_rules` would do, or refuse. It takes no lock."""
    with database.read() as connection:
        return _plan(connection, wanted, now, dry_run=True)[0]


def replace_rules(
    database: Database, wanted: Sequence[PolicyRule], caller: Caller, now: datetime
) -> AppliedRules:
    with database.write() as connection:
        policies.lock(connection)
        applied, changed = _plan(connection, wanted, now, dry_run=False)
        rules.save(connection, wanted)
        _mark(connection, changed, now)
        if applied.changed:
            detail = {"rules": wanted, "changed": True, "streams": len(changed)}
            events.add(connection, "rules", caller, now, detail | {"stream_ids": list(changed)})
    return applied


def _mark(connection: Connection, changed: dict[int, StreamChange], now: datetime) -> None:
    """For recalibration. A change such as a cutover leaves the windows in memory."""
    light = {id for id, stream in changed.items() if stream.changes.keys() <= BESIDE_THE_WINDOW}
    states.touch(connection, list(light), now)
    states.invalidate(connection, list(changed.keys() - light), now)


def _plan(
    connection: Connection, wanted: Sequence[PolicyRule], now: datetime, *, dry_run: bool
) -> tuple[AppliedRules, dict[int, StreamChange]]:
    old = policies.inheritance(connection)
    new = replace(old, index=RuleIndex(wanted))
    new.check_future_streams()
    before, after = list(old.index.rules), list(wanted)
    heirs = policies.heirs_matching(connection, patterns_that_differ(before, after))
    changed, overridden = _effects(heirs, old, new, now)
    if before == after:
        overridden = _overriding(policies.heirs_with_overrides(connection), new.index)
    changes, unmatched = list(changed.values()), _unmatched(heirs, before, new.index)
    applied = AppliedRules(dry_run, before != after, after, before, changes, overridden, unmatched)
    return applied, changed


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


def _effects(
    heirs: Sequence[Heir], old: Inheritance, new: Inheritance, now: datetime
) -> tuple[dict[int, StreamChange], list[OwnOverride]]:
    """The streams that change, by id, and those that override a change. Refuses a bad one."""
    changed, overridden = {}, []
    for heir in heirs:
        name, own = heir.name, heir.own
        before, after = old.policy(name, own), new.policy(name, own)
        if changes := _differences(before, after):
            new.check(name, own, f"stream {name}")
            _keep_pin(heir, before, after, now, new.last_rule_to_set(name, {"flag"}))
            changed[heir.id] = StreamChange(name.source, name.detector, changes)
        if own:
            beneath = _differences(old.policy(name, {}), new.policy(name, {}))
            if kept := [f for f, change in beneath.items() if own.get(f, change.new) != change.new]:
                overridden.append(OwnOverride(name.source, name.detector, kept))
    return changed, overridden


def _differences(before: Policy, after: Policy) -> dict[str, FieldChange]:
    old = vars(before)
    return {f: FieldChange(old[f], new) for f, new in vars(after).items() if new != old[f]}


def _keep_pin(
    heir: Heir, before: Policy, after: Policy, now: datetime, rule: int | None = None
) -> None:
    """Under the other `flag`, a pinned threshold would flag just what it now allows."""
    if before.flag != after.flag and heir.pin and heir.pin.holds_at(now):
        place = "flag" if rule is None else f"rules[{rule}].policy.flag"
        raise ConflictError(
            f"{place}: {heir.name} is pinned to flag scores {before.flag} a threshold. "
            "Delete the pin first."
        )
