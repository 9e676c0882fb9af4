"""Reading and changing policies."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query
from pydantic import Field, Strict, with_config
from typing_extensions import TypedDict

from guardcal.domain.access import Caller
from guardcal.domain.names import DetectorName, StreamName
from guardcal.domain.policy import MAX_WINDOW_SIZE, Flag, OnDrift, Overrides, Policy, inherit
from guardcal.runtime import clock
from guardcal.runtime.service import Service
from guardcal.storage import policies, streams
from guardcal.web.dependencies import (
    STREAM,
    AdminStream,
    AnyCaller,
    Operator,
    Reader,
    ReadStream,
    TheService,
)
from guardcal.web.fields import STRICT_KEYS, Budget, Confidence, StrictFinite
from guardcal.workflows.policy import change_shared_policy, change_stream_policy

router = APIRouter(tags=["Policy"])

_Seconds = Annotated[int, Field(strict=True, ge=1, le=100 * 365 * 86_400)]


@with_config(STRICT_KEYS)
class PolicyChanges(TypedDict, total=False):
    """A field that is left out stays as it is. Null, where allowed, means no limit."""

    budget: Annotated[Budget, Strict()]
    confidence: Annotated[Confidence, Strict()]
    window_size: Annotated[int, Field(strict=True, ge=1, le=MAX_WINDOW_SIZE)]
    max_age_seconds: _Seconds | None
    flag: Flag
    on_drift: OnDrift
    min_recall: Annotated[float, Field(strict=True, ge=0, le=1, allow_inf_nan=False)] | None
    loosest_threshold: StrictFinite | None
    stale_after_seconds: _Seconds | None
    strictest_threshold: StrictFinite | None
    set_aside_groups: Annotated[bool, Strict()]


@dataclass(frozen=True)
class PolicyInForce(Policy):
    """`overrides` holds the fields set at this level; the rest are inherited."""

    overrides: dict[str, Any] = field(default_factory=dict)


Changes = Annotated[PolicyChanges, Body(examples=[{"budget": 0.01, "on_drift": "tighten"}])]
Level = Annotated[
    DetectorName | None, Query(description="This detector's policy, in place of the service's.")
]


def _in_force(layers: Sequence[Overrides]) -> PolicyInForce:
    return PolicyInForce(**vars(inherit(*layers)), overrides=dict(layers[-1]))


@router.get(f"{STREAM}/policy")
def get_policy(stream: ReadStream, service: TheService) -> PolicyInForce:
    with service.database.read() as connection:
        stream_id = streams.require(connection, stream)
        return _in_force(policies.stream_layers(connection, stream_id, stream.detector))


@router.patch(f"{STREAM}/policy")
def change_policy(
    changes: Changes, stream: AdminStream, caller: AnyCaller, service: TheService
) -> PolicyInForce:
    """Creates the stream if need be, and recalibrates it before replying."""
    return _change(service, stream, changes, caller)


@router.delete(f"{STREAM}/policy")
def reset_policy(stream: AdminStream, caller: AnyCaller, service: TheService) -> PolicyInForce:
    """Go back to inheriting every field."""
    return _change(service, stream, None, caller)


def _change(
    service: Service, stream: StreamName, changes: Overrides | None, caller: Caller
) -> PolicyInForce:
    stream_id, layers = change_stream_policy(
        service.database, stream, changes, caller, clock.now(), service.settings.max_streams
    )
    service.calibrator.catch_up(stream_id)
    return _in_force(layers)


@router.get("/v1/policy")
def get_inherited_policy(_: Reader, service: TheService, detector: Level = None) -> PolicyInForce:
    with service.database.read() as connection:
        return _in_force(policies.layers(connection, detector))


@router.patch("/v1/policy")
def change_inherited_policy(
    changes: Changes, caller: Operator, service: TheService, detector: Level = None
) -> PolicyInForce:
    """The streams that inherit it are recalibrated in the background."""
    return _in_force(change_shared_policy(service.database, detector, changes, caller, clock.now()))


@router.delete("/v1/policy")
def reset_inherited_policy(
    caller: Operator, service: TheService, detector: Level = None
) -> PolicyInForce:
    """Drop this level's overrides."""
    return _in_force(change_shared_policy(service.database, detector, None, caller, clock.now()))
