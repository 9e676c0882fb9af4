"""Changing a policy. Each change marks the streams that it reaches for recalibration."""

from datetime import datetime

from guardcal.domain.access import Caller
from guardcal.domain.errors import ForbiddenError
from guardcal.domain.names import StreamName
from guardcal.domain.panels import require_panel_fields
from guardcal.domain.policy import (
    OPERATORS_FIELDS,
    Layers,
    Overrides,
    check_certifiable,
    inherit,
    same_evidence,
)
from guardcal.domain.stream_limits import StreamLimits
from guardcal.storage import events, panels, policies, states, streams
from guardcal.storage.db.database import Database
from guardcal.workflows.policy_effects import effects, keep_pins, mark, mark_panels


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
        members = len(panels.weights_of(connection, name.detector) or ())
        if members and changes:
            require_panel_fields(name.detector, changes)
        check_certifiable(policy, f"stream {name}", members)
        earlier = inherit(*before.values())
        keep_pins(heir, earlier, policy, now)
        by_tenant, named = states.set_by_tenant(connection, stream_id), set(changes or ())
        by_tenant = by_tenant - named if caller.is_operator else by_tenant | named
        states.set_overrides(connection, stream_id, own, by_tenant & own.keys(), now)
        if not same_evidence(earlier, policy):
            states.invalidate(connection, [stream_id], now)
        if own != heir.own:
            mark_panels(connection, (own, heir.own), now, name.source)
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
        if detector and detector in old.panels and changes:
            require_panel_fields(detector, changes)
        was = old.service if detector is None else old.detectors.get(detector, {})
        own = {} if changes is None else {**was, **changes}
        policies.save(connection, detector, own)
        new = policies.inheritance(connection)
        check_certifiable(inherit(new.service), "the service")
        for name in new.detectors.keys() | new.panels:
            policy = inherit(new.service, new.detectors.get(name, {}))
            check_certifiable(policy, f"detector {name!r}", new.members(name))
        new.check_future_streams()
        changed, _ = effects(policies.heirs_of(connection, detector), old, new, now)
        mark(connection, changed, now)
        if own != was:
            mark_panels(connection, (own, was), now)
            detail = {"changes": changes, "overrides": own}
            events.add(connection, "policy", caller, now, detail, detector=detector)
        return policies.shared(connection, detector)
