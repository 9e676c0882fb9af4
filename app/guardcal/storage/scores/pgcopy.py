"""Postgres's binary formats, to and from NumPy, with no Python object per value.

The layouts are in the manual's page on COPY, under "Binary Format", and in `array_send`.
"""

import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

EPOCH_MICROS = 946_684_800_000_000
"""Postgres counts time from 2000."""

Field = tuple[str, Any] | None
"""A NumPy type with a value or an array of values; None for a column of nulls."""

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_NULL = b"\xff\xff\xff\xff"
_ARRAY_HEADER_BYTES = 20
_length = struct.Struct(">i").pack


def document(parts: Iterable[bytes]) -> bytes:
    return b"".join([_HEADER, *parts, _TRAILER])


def rows(
    count: int, fixed: Sequence[Field], texts: Sequence[Sequence[str | None]] | None = None
) -> bytes:
    """Rows of fixed-width fields, each followed by its row of `texts`."""
    kinds = tuple(field and field[0] for field in fixed)
    packed = _blank_row(kinds, len(texts[0]) if texts else 0).repeat(count)
    for place, field in enumerate(fixed):
        if field:
            packed[f"value{place}"] = field[1]
    if not texts:
        return packed.tobytes()
    parts = []
    for head, row in zip(packed.view(f"V{packed.itemsize}").tolist(), texts, strict=True):
        parts.append(head)
        for text in row:
            parts.append(_NULL if text is None else _length(len(data := text.encode())) + data)
    return b"".join(parts)


@lru_cache
def _blank_row(kinds: tuple[str | None, ...], more_fields: int) -> NDArray[np.void]:
    layout, values = [("fields", ">i2")], [len(kinds) + more_fields]
    for place, kind in enumerate(kinds):
        layout.append((f"length{place}", ">i4"))
        values.append(np.dtype(kind).itemsize if kind else -1)
        if kind:
            layout.append((f"value{place}", kind))
            values.append(np.zeros((), kind)[()])
    return np.array([tuple(values)], layout)


def column(sent: bytes | None, kind: str) -> NDArray[Any]:
    """What `array_send` gives for a one-dimensional array without nulls."""
    element = np.dtype([("length", ">i4"), ("value", f">{kind}")])
    data = memoryview(sent or b"")[_ARRAY_HEADER_BYTES:]
    return np.frombuffer(data, element)["value"].astype(kind)
