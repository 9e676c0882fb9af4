"""What the service would refuse, found before anything is sent."""

from datetime import datetime, timedelta
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from guardcal.domain.batch import NO_TIME
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import (
    DEFAULT_MAX_CLOCK_SKEW_SECONDS,
    DEFAULT_MAX_TAGS,
    DEFAULT_MAX_TEXT_LENGTH,
    PATTERN_MEANINGS,
    DetectorName,
    ShortName,
    SourceName,
    Text,
)
from guardcal.domain.times import to_micros
from guardcal.files.columns import Role
from guardcal.files.scores import ScoreTable
from guardcal.files.sheet import quoted

_MOST_AHEAD = timedelta(seconds=DEFAULT_MAX_CLOCK_SKEW_SECONDS)

_Short = Annotated[Text, Field(max_length=DEFAULT_MAX_TEXT_LENGTH)]
_TEXTS = TypeAdapter(list[_Short | None])
_TAGS = TypeAdapter(list[Annotated[dict[_Short, _Short], Field(max_length=DEFAULT_MAX_TAGS)]])
_NAMES: dict[str, TypeAdapter[str]] = {
    "source": TypeAdapter(SourceName),
    "detector": TypeAdapter(DetectorName),
    "panel": TypeAdapter(ShortName),
}


def name_fault(role: str, name: str) -> str | None:
    """Why this cannot name a source, a detector or a panel."""
    try:
        _NAMES[role].validate_python(name)
    except ValidationError as error:
        return f"the {role} {quoted(name)} {_reason(error)}"
    return None


def check_flags(source: str | None, detector: str | None, panel: str | None) -> None:
    for role, name in (("source", source), ("detector", detector), ("panel", panel)):
        if name is not None and (fault := name_fault(role, name)):
            raise InvalidInputError(f"--{role}: {fault}.")
    if panel and detector:
        raise InvalidInputError(
            "--panel takes all of a file's detectors, and --detector one. To choose the members, "
            "repeat --score-column or --where."
        )


def check_part(part: ScoreTable, now: datetime) -> None:
    columns: list[tuple[Role, TypeAdapter[Any], object]] = [
        ("id", _TEXTS, part.id),
        ("group", _TEXTS, part.group),
        ("tags", _TAGS, part.tags),
    ]
    for role, adapter, cells in columns:
        try:
            adapter.validate_python(cells)
        except ValidationError as error:
            row, *tag = error.errors()[0]["loc"]
            what = f"the tag {quoted(str(tag[0]))}" if tag else f"the {role}"
            raise _refusal(part, int(row), f"{what} {_reason(error)}") from error
    _check_times(part, now)


def _check_times(part: ScoreTable, now: datetime) -> None:
    for wrong, reason in (
        (part.time > to_micros(now + _MOST_AHEAD), "is in the future. Check --timezone and "),
        ((part.time < 0) & (part.time != NO_TIME), "is before 1970. Check "),
    ):
        if wrong.any():
            row = int(wrong.argmax())
            time = np.datetime_as_string(part.time[row].astype("M8[us]"), unit="s", timezone="UTC")
            raise _refusal(part, row, f"the time {time} {reason}--time-format")


def _refusal(part: ScoreTable, row: int, reason: str) -> InvalidInputError:
    return InvalidInputError(f"{part.unit} {part.line[row]}: {reason}.")


def _reason(error: ValidationError) -> str:
    fault = error.errors()[0]
    limits = fault.get("ctx", {})
    match fault["type"]:
        case "string_pattern_mismatch":
            return PATTERN_MEANINGS[limits["pattern"]]
        case "string_too_long":
            return f"may have at most {limits['max_length']} characters"
        case "too_long":
            return f"may number at most {limits['max_length']}"
        case "string_too_short":
            return "must not be empty"
        case "value_error":
            return str(limits["error"])
    return "is not valid Unicode"
