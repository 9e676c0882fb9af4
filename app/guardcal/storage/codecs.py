"""Domain values as the JSON text that is stored."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from guardcal.domain.calibration.fallbacks import Fallbacks
from guardcal.domain.calibration.journal import Journal
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.state import AllSums, Lingering, Published, State
from guardcal.domain.calibration.summary import Summary
from guardcal.domain.monitors.registry import MONITORS
from guardcal.domain.policy import Pin, Policy
from guardcal.domain.rhythm.memory import Rhythm
from guardcal.domain.stamps import Cutoffs

SUMS_FORMAT = 2
"""Raise this when a monitor's sums change their meaning. They are then summed again."""

RECORD = TypeAdapter(Threshold)
SUMMARY = TypeAdapter(Summary)
PIN = TypeAdapter(Pin)
CUTOFFS = TypeAdapter(Cutoffs)


@dataclass(frozen=True)
class _Decided:
    """Changing this takes a migration. Dropping a key unread could lift a hold, so none may be."""

    cursor: int
    journal: Journal
    fallbacks: Fallbacks
    lingering: Lingering
    rhythm: Rhythm = field(default_factory=Rhythm)


@dataclass(frozen=True)
class _Served:
    """`record` has a column of its own. The `summary` column is only a copy, for listings."""

    policy: Policy
    published: Published


_DECIDED, _SERVED = TypeAdapter(_Decided), TypeAdapter(_Served)
_SUMS = {monitor.name: TypeAdapter(type(monitor.initial)) for monitor in MONITORS}


def encode_decisions(state: State) -> str:
    decided = _Decided(state.cursor, state.journal, state.fallbacks, state.lingering, state.rhythm)
    return _DECIDED.dump_json(decided).decode()


def encode_published(policy: Policy, published: Published) -> str:
    apart = {"published": {"record"}}
    return _SERVED.dump_json(_Served(policy, published), exclude=apart).decode()


def encode_sums(state: State) -> str:
    parts = (
        f'"{name}":{codec.dump_json(state.sums[name]).decode()}' for name, codec in _SUMS.items()
    )
    return f"[{SUMS_FORMAT},{state.cursor},{{{','.join(parts)}}}]"


def decode_state(decisions: str, published: str, record: str, sums: str | None) -> State:
    """Sums that are missing or not recognised are left out; anything else is an error."""
    decided = _DECIDED.validate_json(decisions, extra="forbid")
    parts = json.loads(published)
    parts["published"] |= {"record": json.loads(record)}
    served = _SERVED.validate_python(parts)
    found = _decode_sums(sums, decided.cursor)
    return State(**vars(decided), **vars(served), sums=found)


def _decode_sums(text: str | None, cursor: int) -> AllSums:
    sums: dict[str, Any] = {}
    with suppress(ValueError, TypeError):
        version, summed_through, parts = json.loads(text or "")
        for name in (
            _SUMS.keys() & parts if (version, summed_through) == (SUMS_FORMAT, cursor) else ()
        ):
            with suppress(ValidationError):
                sums[name] = _SUMS[name].validate_python(parts[name])
    return sums
