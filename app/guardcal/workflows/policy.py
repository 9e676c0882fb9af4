"""Changing a policy. Each change marks the streams that it reaches for recalibration."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from guardcal.domain.access import Caller
from guardcal.domain.errors import ConflictError
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Overrides, check_certifiable, inherit
from guardcal.storage import events, policies, states, streams
from guardcal.storage.db.database import Connection, Database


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
        with _keeping_pins(connection, now):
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
        with _keeping_pins(connection, now):
            policies.save(connection, detector, own)
        for whose, layers in policies.every_combination(connection):
            check_certifiable(inherit(*layers), whose)
        states.note_inherited_change(connection, detector, now)
        detail = {"changes": changes, "overrides": own}
        events.add(connection, "policy", caller, now, detail, detector=detector)
    return [*inherited, own]


@contextmanager
def _keeping_pins(connection: Connection, now: datetime) -> Iterator[None]:
    """Under the other `flag`, a pinned threshold would flag just what it now allows."""
    before = policies.pinned_flags(connection, now)
    yield
    for name, flag in policies.pinned_flags(connection, now).items():
        if before.get(name, flag) != flag:
            raise ConflictError(
                f"flag: {name} is pinned to flag scores {before[name]} a threshold. "
                "Delete the pin first."
            )
