"""Changing a policy. Each change marks the streams that it reaches for recalibration."""

from datetime import datetime

from guardcal.domain.access import Caller
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Overrides, check_certifiable, inherit
from guardcal.storage import events, policies, states, streams
from guardcal.storage.database import Database


def change_stream_policy(
    database: Database,
    name: StreamName,
    changes: Overrides | None,
    caller: Caller,
    now: datetime,
    max_streams: int,
) -> tuple[int, list[Overrides]]:
    """`changes` of None goes back to inheriting. Gives the stream's id and its new layers."""
    with database.write() as connection:
        if changes is None:
            streams.require(connection, name)
        stream_id = streams.ensure(connection, name, now, max_streams)
        *inherited, own = policies.stream_layers(connection, stream_id, name.detector)
        own = {} if changes is None else {**own, **changes}
        check_certifiable(inherit(*inherited, own), f"stream {name}")
        states.set_overrides(connection, stream_id, own, now)
        detail = {"changes": changes, "overrides": own}
        events.add(connection, "policy", caller, now, detail, **vars(name))
    return stream_id, [*inherited, own]


def change_shared_policy(
    database: Database,
    detector: str | None,
    changes: Overrides | None,
    caller: Caller,
    now: datetime,
) -> list[Overrides]:
    """For one detector's streams or, with none named, the whole service."""
    with database.write() as connection:
        policies.lock(connection)
        *inherited, own = policies.layers(connection, detector)
        own = {} if changes is None else {**own, **changes}
        policies.save(connection, detector, own)
        for whose, layers in policies.every_combination(connection):
            check_certifiable(inherit(*layers), whose)
        states.note_inherited_change(connection, detector, now)
        detail = {"changes": changes, "overrides": own}
        events.add(connection, "policy", caller, now, detail, detector=detector)
    return [*inherited, own]
