"""Cursors: opaque to callers, and checked like any other input when they come back."""

import base64
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

from fastapi import Query
from pydantic import Field, TypeAdapter
from pydantic_core import to_json

from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import DetectorName, SourceName, StreamName
from guardcal.web.fields import MAX_ID

T = TypeVar("T")

DEFAULT_LIMIT = 1_000

Limit = Annotated[int, Query(ge=1, le=10_000, description="The most items to return.")]
Cursor = Annotated[
    str | None, Query(max_length=2_000, description="The `next_cursor` of the previous page.")
]
Position = Annotated[int, Field(ge=0, le=MAX_ID)]

_POSITION = TypeAdapter(Position)
_NAME = TypeAdapter(tuple[SourceName, DetectorName])


def encode(place: object) -> str:
    return base64.urlsafe_b64encode(to_json(place)).decode().rstrip("=")


def decode(cursor: str | None, shape: TypeAdapter[T]) -> T | None:
    if cursor is None:
        return None
    try:
        return shape.validate_json(base64.urlsafe_b64decode(cursor + "=="))
    except ValueError:
        raise InvalidInputError("cursor: must be a next_cursor from this route.") from None


def position(cursor: str | None) -> int | None:
    return decode(cursor, _POSITION)


def stream_name(cursor: str | None) -> StreamName | None:
    pair = decode(cursor, _NAME)
    return pair and StreamName(*pair)


def page(items: Sequence[T], limit: int, place: Callable[[T], Any]) -> tuple[list[T], str | None]:
    """Given up to one item more than `limit`: the page, and its `next_cursor`."""
    return list(items[:limit]), encode(place(items[limit - 1])) if len(items) > limit else None
