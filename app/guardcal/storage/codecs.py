"""Domain values as the JSON text that is stored."""

from pydantic import TypeAdapter, ValidationError

from guardcal.domain.calibration.record import Threshold
from guardcal.domain.calibration.state import State
from guardcal.domain.calibration.summary import Summary
from guardcal.domain.policy import Pin

STATE_FORMAT = 1
"""Raise this when a field of State changes its meaning. Older states are then rebuilt."""

RECORD = TypeAdapter(Threshold)
SUMMARY = TypeAdapter(Summary)
PIN = TypeAdapter(Pin)
_STATE = TypeAdapter(tuple[int, State])


def encode_state(state: State) -> str:
    return _STATE.dump_json((STATE_FORMAT, state)).decode()


def decode_state(text: str | None) -> State | None:
    """None for a state that is missing or not recognised."""
    try:
        version, state = _STATE.validate_json(text or "")
    except ValidationError:
        return None
    return state if version == STATE_FORMAT else None
