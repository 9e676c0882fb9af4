"""Postgres's binary formats, to and from NumPy, a column at a time.

The layouts are in the manual's page on COPY, under "Binary Format", and in `array_send`.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

EPOCH_MICROS = 946_684_800_000_000
"""Postgres counts time from 2000."""

Field = tuple[str, Any] | None
"""A NumPy type with a value or an array of values; None for a column of nulls."""
Varying = Sequence[bytes]
"""A value for each row. An empty one stands for null."""

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_NULL_LENGTH = -1
_ARRAY_HEADER_BYTES = 20


def document(parts: Iterable[bytes]) -> bytes:
    return b"".join([_HEADER, *parts, _TRAILER])


def rows(count: int, fixed: Sequence[Field], varying: Sequence[Varying] = ()) -> bytes:
    """Rows of fixed-width fields, each followed by its value from every `varying` column."""
    kinds = tuple(field and field[0] for field in fixed)
    packed = _blank_row(kinds, len(varying)).repeat(count)
    for place, field in enumerate(fixed):
        if field:
            packed[f"value{place}"] = field[1]
    if not varying:
        return packed.tobytes()
    stride = 1 + 2 * len(varying)
    parts = [b""] * (count * stride)
    parts[::stride] = packed.view(f"V{packed.itemsize}").tolist()
    for place, values in enumerate(varying):
        lengths = np.fromiter(map(len, values), ">i4", count)
        lengths[lengths == 0] = _NULL_LENGTH
        parts[1 + 2 * place :: stride] = lengths.view("V4").tolist()
        parts[2 + 2 * place :: stride] = values
    return b"".join(parts)


@lru_cache
def _blank_row(kinds: tuple[str | None, ...], more_fields: int) -> NDArray[np.void]:
    layout, values = [("fields", ">i2")], list[Any]([len(kinds) + more_fields])
    for place, kind in enumerate(kinds):
        layout.append((f"length{place}", ">i4"))
        values.append(np.dtype(kind).itemsize if kind else _NULL_LENGTH)
        if kind:
            layout.append((f"value{place}", kind))
            values.append(np.zeros((), kind)[()])
    return np.array([tuple(values)], layout)


def column(sent: bytes | None, kind: str) -> NDArray[Any]:
    """What `array_send` gives for a one-dimensional array without nulls."""
    element = np.dtype([("length", ">i4"), ("value", f">{kind}")])
    data = memoryview(sent or b"")[_ARRAY_HEADER_BYTES:]
    return np.frombuffer(data, element)["value"].astype(kind)


def joined(data: bytes | None, kind: str) -> NDArray[Any]:
    """The result of `string_agg` over values in their binary form."""
    return np.frombuffer(data or b"", f">{kind}").astype(kind)
