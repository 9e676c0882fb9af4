"""Reading and changing policies."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query
from pydantic import Field, Strict, with_config
from typing_extensions import TypedDict

from guardcal.domain.access import Caller
from guardcal.domain.names import DetectorName, ShortName, SourceGlob
from guardcal.domain.policy import (
    MAX_LEVELS,
    MAX_WINDOW_SIZE,
    Flag,
    Layers,
    Mode,
    OnDrift,
    Policy,
    SiblingBy,
    inherit,
    origins,
)
from guardcal.runtime.commands.policies import set_shared_policy, set_stream_policy
from guardcal.runtime.queries.policies import shared_policy, stream_policy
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
    time_of_day: Annotated[bool, Strict()]
    mode: Mode
    borrow_from: SourceGlob | None
    sibling_by: SiblingBy
    levels: Annotated[dict[ShortName, Annotated[Budget, Strict()]], Field(max_length=MAX_LEVELS)]


@dataclass(frozen=True)
class PolicyInForce(Policy):
    """`overrides` holds the fields set at this level; the rest are inherited.

    `origins` says where each field came from: `default`, `service`, `detector`, `rule 1` for the
    first rule, and so on, or `stream`. A key for only some sources reads a `borrow_from` that is
    set as `(hidden)`.
    """

    overrides: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)


Changes = Annotated[PolicyChanges, Body()]
_Detector = Annotated[
    DetectorName | None, Query(description="This detector's policy, in place of the service's.")
]


def _in_force(layers: Layers, caller: Caller) -> PolicyInForce:
    readable = [caller.view_of(layer) for layer in layers.values()]
    policy = inherit(*readable)
    return PolicyInForce(**vars(policy), overrides=readable[-1], origins=origins(layers))


@router.get(f"{STREAM}/policy")
def get_policy(stream: ReadStream, caller: AnyCaller, service: TheService) -> PolicyInForce:
    """The stream's policy, and where each field came from."""
    return _in_force(stream_policy(service, stream), caller)


@router.patch(f"{STREAM}/policy")
def change_policy(
    changes: Changes, stream: AdminStream, caller: AnyCaller, service: TheService
) -> PolicyInForce:
    """Set some fields. It creates the stream if need be, and recalibrates it before replying."""
    return _in_force(set_stream_policy(service, stream, changes, caller), caller)


@router.delete(f"{STREAM}/policy")
def reset_policy(stream: AdminStream, caller: AnyCaller, service: TheService) -> PolicyInForce:
    """Go back to inheriting every field that the key may change."""
    return _in_force(set_stream_policy(service, stream, None, caller), caller)


@router.get("/v1/policy")
def get_inherited_policy(
    caller: Reader, service: TheService, detector: _Detector = None
) -> PolicyInForce:
    """The policy that the service's streams, or one detector's, inherit."""
    return _in_force(shared_policy(service, detector), caller)


@router.patch("/v1/policy")
def change_inherited_policy(
    changes: Changes, caller: Operator, service: TheService, detector: _Detector = None
) -> PolicyInForce:
    """Set fields for one detector's streams or, with no `detector`, for every stream.

    The streams that inherit them are recalibrated in the background.
    """
    return _in_force(set_shared_policy(service, detector, changes, caller), caller)


@router.delete("/v1/policy")
def reset_inherited_policy(
    caller: Operator, service: TheService, detector: _Detector = None
) -> PolicyInForce:
    """Drop the fields that are set for one detector or, with no `detector`, for the service."""
    return _in_force(set_shared_policy(service, detector, None, caller), caller)
