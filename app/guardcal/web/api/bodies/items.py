"""What scores and a panel's requests share in a body: details, times and limits."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, Any, NotRequired, TypeVar, cast

import msgspec
import numpy as np
from pydantic import (
    BeforeValidator,
    ConfigDict,
)
from typing_extensions import TypedDict

from guardcal.domain.batch import NO_TIME, Details
from guardcal.domain.errors import InvalidInputError, TooLargeError
from guardcal.domain.names import Text
from guardcal.domain.scores import Label
from guardcal.domain.times import all_to_micros, to_micros
from guardcal.runtime.settings import Settings
from guardcal.stats.arrays import Ints
from guardcal.web.fields import parse_time

_Body = TypeVar("_Body")

STRICT_JSON = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class ItemDetails(TypedDict):
    id: NotRequired[Text | None]
    observed_at: NotRequired[Annotated[datetime, BeforeValidator(parse_time)] | None]
    label: NotRequired[Label | None]
    group: NotRequired[Text | None]
    tags: NotRequired[dict[Text, Text] | None]


def with_limits(item: type[Details], longest: int, max_tags: int) -> Any:
    """The same struct, with the limits that depend on settings."""
    text: Any = Annotated[str, msgspec.Meta(min_length=1, max_length=longest)]
    tags: Any = Annotated[dict[text, text], msgspec.Meta(max_length=max_tags)]
    limited = [("id", text | None, None), ("group", text | None, None), ("tags", tags | None, None)]
    return msgspec.defstruct("Item", limited, bases=(item,), kw_only=True)


def decode(
    decoder: msgspec.json.Decoder[_Body], body: bytes, check_slowly: Callable[[], None]
) -> _Body:
    """`check_slowly` raises pydantic's account of a fault, which is the clearer one."""
    try:
        posted = decoder.decode(body)
    except (ValueError, RecursionError) as error:
        check_slowly()
        raise InvalidInputError(f"body: {error}.") from None
    # JSON has no other way to write a NUL, and a pattern on every text would double the time.
    if b"\\u0000" in body:
        check_slowly()
    return posted


def check_count(count: int, field: str, settings: Settings) -> None:
    if count > settings.max_scores_per_request:
        raise TooLargeError(
            f"{field}: has {count:,} items; the limit is {settings.max_scores_per_request:,} "
            "a request."
        )


def observed_times(
    times: Sequence[str | None], field: str, settings: Settings, now: datetime
) -> Ints:
    if times.count(None) == len(times):
        return np.full(len(times), NO_TIME)
    latest = to_micros(now + timedelta(seconds=settings.max_clock_skew_seconds))
    # Usually every score has a good time, and they are read together at a third of the cost.
    with suppress(TypeError, ValueError):
        micros = all_to_micros(map(datetime.fromisoformat, cast("Sequence[str]", times)))
        if min(micros) >= 0 and max(micros) <= latest:
            return np.array(micros, np.int64)
    micros = []
    for position, text in enumerate(times):
        try:
            time = None if text is None else parse_time(text)
        except ValueError as error:
            raise InvalidInputError(f"{field}[{position}].observed_at: {error}.") from None
        micros.append(_micros(time, field, position, latest, settings) if time else NO_TIME)
    return np.array(micros, np.int64)


def check_details(item: Mapping[str, Any], place: str, settings: Settings) -> None:
    details = Details(item.get("id"), item.get("group"), item.get("tags"))
    longest = settings.max_text_length
    fault = None
    if details.id and len(details.id) > longest:
        fault = f"id: must be at most {longest} characters"
    elif details.group and len(details.group) > longest:
        fault = f"group: must be at most {longest} characters"
    elif details.tags and len(details.tags) > settings.max_tags:
        fault = f"tags: has {len(details.tags)} tags; the limit is {settings.max_tags}"
    elif details.tags:
        for name, value in details.tags.items():
            if len(name) > longest or len(value) > longest:
                fault = f"tags: a name or value must be at most {longest} characters"
    if fault:
        raise InvalidInputError(f"{place}.{fault}.")


def _micros(time: datetime, field: str, position: int, latest: int, settings: Settings) -> int:
    micros = to_micros(time)
    if 0 <= micros <= latest:
        return micros
    fault = (
        "is before 1970"
        if micros < 0
        else f"is in the future; it may be at most {settings.max_clock_skew_seconds:g} s ahead"
    )
    raise InvalidInputError(f"{field}[{position}].observed_at: {time.isoformat()} {fault}.")
