"""Parquet files, through the optional pyarrow."""

import json
import math
from collections.abc import Iterator
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from guardcal.domain.errors import InvalidInputError
from guardcal.files.sheet import SHEET_ROWS, Sheet


def parquet_sheets(file: IO[bytes]) -> Iterator[Sheet]:
    first = 1
    try:
        for batch in pyarrow.parquet.ParquetFile(file).iter_batches(SHEET_ROWS):
            arrays = zip(batch.schema.names, batch.columns, strict=True)
            columns = [column for name, array in arrays for column in _columns(name, array)]
            lines = range(first, first + len(batch))
            yield Sheet([name for name, _ in columns], [c for _, c in columns], lines, "row")
            first += len(batch)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InvalidInputError(f"this Parquet file cannot be read ({error}).") from error


def _columns(name: str, array: Any) -> Iterator[tuple[str, list[str]]]:
    """A struct's fields are named by their path, as a JSON object's are."""
    if pyarrow.types.is_struct(array.type) and name.lower() != "tags":
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from _columns(f"{name}.{field.name}", child)
    else:
        values = array.cast(_readable(array.type), safe=False).to_pylist(maps_as_pydicts="strict")
        yield name, list(map(_text, values))


def _readable(kind: Any) -> Any:
    """The same type with no nanoseconds, which Python's times cannot hold."""
    if pyarrow.types.is_timestamp(kind):
        return pyarrow.timestamp("us", kind.tz and "UTC")
    if pyarrow.types.is_duration(kind):
        return pyarrow.duration("us")
    if pyarrow.types.is_time64(kind):
        return pyarrow.time64("us")
    if pyarrow.types.is_struct(kind):
        return pyarrow.struct([field.with_type(_readable(field.type)) for field in kind])
    if pyarrow.types.is_list(kind) or pyarrow.types.is_large_list(kind):
        return pyarrow.large_list(_readable(kind.value_type))
    return kind


def _text(value: object) -> str:
    if isinstance(value, bool | list | dict):
        return json.dumps(value, default=_text)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    # pandas holds a missing id or group as NaN, which would make one of "nan".
    missing = value is None or (isinstance(value, float) and math.isnan(value))
    return "" if missing else str(value)
