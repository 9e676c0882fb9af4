"""Domain values as the JSON text that is stored."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from guardcal.domain.calibration.fallbacks import Fallbacks
from guardcal.domain.calibration.journal import Journal
from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.state import Lingering, Published, State
from guardcal.domain.calibration.traffic.summary import Summary
from guardcal.domain.monitors.registry import MONITORS
from guardcal.domain.panels import Member, member_policies
from guardcal.domain.policy import MAIN, Pin, Policy
from guardcal.domain.rhythm.memory import Rhythm
from guardcal.domain.stamps import Cutoffs

SUMS_FORMAT = 2
"""Raise this when a monitor's sums change their meaning. They are then summed again."""

RECORD = TypeAdapter(Threshold)
SUMMARY = TypeAdapter(Summary)
PIN = TypeAdapter(Pin)
LEVEL_PINS = TypeAdapter(dict[str, Pin])
CUTOFFS = TypeAdapter(Cutoffs)


@dataclass(frozen=True)
class _Decided:
    """Changing this takes a migration. Dropping a key unread could lift a hold, so none may be."""

    cursor: int
    journal: Journal
    fallbacks: Fallbacks
    lingering: Lingering
    rhythm: Rhythm = field(default_factory=Rhythm)
    panel: tuple[Member, ...] = ()
    members: dict[str, "_Decided"] = field(default_factory=dict)


@dataclass(frozen=True)
class _Served:
    """`record` has a column of its own. The `summary` column is only a copy, for listings."""

    policy: Policy
    published: Published


_DECIDED, _SERVED = TypeAdapter(_Decided), TypeAdapter(_Served)
_SUMS = {monitor.name: TypeAdapter(type(monitor.initial)) for monitor in MONITORS}


def decode_pins(main: str | None, levels: str | None) -> dict[str, Pin]:
    """A stream's pins by level, from its two columns."""
    pins = LEVEL_PINS.validate_json(levels) if levels else {}
    return {MAIN: PIN.validate_json(main), **pins} if main else pins


def encode_decisions(state: State) -> str:
    unused = None if state.panel else {"panel", "members"}
    return _DECIDED.dump_json(_decided(state), exclude=unused).decode()


def _decided(state: State) -> _Decided:
    own = (state.cursor, state.journal, state.fallbacks, state.lingering, state.rhythm)
    return _Decided(*own, state.panel, {name: _decided(m) for name, m in state.members.items()})


def encode_published(policy: Policy, published: Published) -> str:
    apart = {"published": {"record"}}
    return _SERVED.dump_json(_Served(policy, published), exclude=apart).decode()


def encode_sums(state: State) -> str:
    parts = [
        f'"{name}":{codec.dump_json(state.sums[name]).decode()}'
        for name, codec in _SUMS.items()
        if name in state.sums
    ]
    if state.members:
        members = (f"{json.dumps(name)}:{encode_sums(m)}" for name, m in state.members.items())
        parts.append(f'"members":{{{",".join(members)}}}')
    return f"[{SUMS_FORMAT},{state.cursor},{{{','.join(parts)}}}]"


def decode_state(decisions: str, published: str, record: str, sums: str | None) -> State:
    """Sums that are missing or not recognised are left out; anything else is an error."""
    decided = _DECIDED.validate_json(decisions, extra="forbid")
    parts = json.loads(published)
    parts["published"] |= {"record": json.loads(record)}
    served = _SERVED.validate_python(parts)
    try:
        stored_sums = json.loads(sums or "")
    except ValueError:
        stored_sums = None
    return replace(_state(decided, served.policy, stored_sums), published=served.published)


def _state(decided: _Decided, policy: Policy, stored_sums: Any) -> State:
    sums: dict[str, Any] = {}
    of_members: dict[str, Any] = {}
    with suppress(ValueError, TypeError, AttributeError):
        version, summed_through, parts = stored_sums
        if (version, summed_through) == (SUMS_FORMAT, decided.cursor):
            of_members = dict(parts.get("members", {}))
            for name in _SUMS.keys() & parts:
                with suppress(ValidationError):
                    sums[name] = _SUMS[name].validate_python(parts[name])
    members = {
        name: _state(decided.members[name], own, of_members.get(name))
        for name, own in member_policies(policy, decided.panel).items()
    }
    return replace(State(**vars(decided), policy=policy, sums=sums), members=members)
