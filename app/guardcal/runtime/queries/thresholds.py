"""Reading thresholds: those being served from memory, and the rest from the database."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from guardcal.domain.access import Caller, Selection
from guardcal.domain.analysis.totals import TimeRange
from guardcal.domain.calibration.publishing.describing import what_if
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.window import gathered
from guardcal.domain.errors import (
    InvalidInputError,
    NotFoundError,
    UnavailableError,
    stream_deleted,
)
from guardcal.domain.names import StreamName
from guardcal.domain.panels import panel_of
from guardcal.domain.policy import MAIN, Overrides
from guardcal.domain.scores import Window
from guardcal.runtime.queries.streams import calibrated_stream
from guardcal.runtime.service import Service
from guardcal.runtime.thresholds import CachedThreshold
from guardcal.storage import attack_suites, records, streams
from guardcal.storage.codecs import RECORD
from guardcal.storage.history import past
from guardcal.text.statement import statement
from guardcal.workflows import pins


def memory_suffices(service: Service) -> bool:
    """With several workers, a sibling may have promised a caller a newer threshold."""
    return service.thresholds.has_followed_signals() or not service.database_up


async def entry_for(service: Service, name: StreamName, caller: Caller) -> CachedThreshold:
    await _freshen(service)
    return service.thresholds.get(name) or await service.lanes.quick.run(
        caller, _stored_entry, service, name
    )


async def panel_entry_for(service: Service, name: StreamName, caller: Caller) -> CachedThreshold:
    with suppress(NotFoundError):
        if (entry := await entry_for(service, name, caller)).of_panel:
            return entry
    raise NotFoundError(
        f"Source {name.source} has posted nothing to a panel {panel_of(name.detector)}."
    )


async def entries_for(
    service: Service, selection: Selection
) -> list[tuple[StreamName, CachedThreshold]]:
    """In name order."""
    await _freshen(service)
    return service.thresholds.covered(selection)


def in_memory(service: Service, selection: Selection, limit: int) -> list[Threshold]:
    """What guardrails are being served, which is known even with the database down."""
    entries = service.thresholds.covered(selection)[:limit]
    return [RECORD.validate_json(entry.body) for _, entry in entries]


async def _freshen(service: Service) -> None:
    if not memory_suffices(service):
        with suppress(UnavailableError):
            # Not on the requests' threads, which slow routes may all be holding.
            await asyncio.to_thread(service.thresholds.follow_signals)


def _stored_entry(service: Service, name: StreamName) -> CachedThreshold:
    """The threshold as the database has it now."""
    generation = service.database.generation
    with service.database.read() as connection:
        found = records.current(connection, name)
        stream_id = found[0].stream_id if found else streams.require(connection, name)
    if found:
        service.thresholds.put(found[0], generation)
    if not service.thresholds.get(name):
        service.calibrator.catch_up(stream_id)
    if (entry := service.thresholds.get(name)) is None:
        raise stream_deleted()
    return entry


def served_at(service: Service, stream: StreamName, at: datetime) -> Threshold:
    with service.database.read() as connection:
        found = past(connection, streams.require(connection, stream), at=at)
    if not found:
        raise NotFoundError(f"The history of {stream} begins after {at.isoformat()}.")
    return found[0]


def under_policy(service: Service, name: StreamName, changes: Overrides) -> Threshold:
    """What would be served with these changes to the policy. Nothing is stored."""
    found = calibrated_stream(service, name)
    stream, bounds = found.snapshot.stream, found.published.bounds
    if stream.members:
        raise InvalidInputError("A panel has no what-if. Try `guardcal backtest --panel`.")
    with service.database.read() as connection:
        scores, used = found.scores(connection), found.sample(connection).window
        suite = attack_suites.risks_of(connection, name.detector, stream.policy.flag)
    evidence = gathered(scores, bounds, stream.tuning.max_attacks, suite)
    altered = replace(stream, policy=replace(stream.policy, **changes))
    assert isinstance(used, Window)
    record = what_if(altered, found.state, evidence, found.published, used)
    return replace(record, statement=statement(record))


def history(
    service: Service, name: StreamName, limit: int, before_version: int | None, during: TimeRange
) -> list[Threshold]:
    """Newest first."""
    with service.database.read() as connection:
        stream_id = streams.require(connection, name)
        return past(
            connection, stream_id, limit=limit, before_version=before_version, during=during
        )


def threshold_of_version(
    service: Service, name: StreamName, version: int, level: str = MAIN
) -> float:
    """The number to pin in order to roll back to this version."""
    return pins.threshold_of_version(service.database, name, version, level)
