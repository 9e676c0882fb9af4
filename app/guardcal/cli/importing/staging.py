"""A whole file, read and checked, in about 40 bytes of memory a score.

Sorting and shuffling need every row before the first is sent. The numbers stay in memory; ids,
groups and tags, whose size is the user's to choose, wait in a temporary file.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from guardcal.cli.importing.checks import check_part
from guardcal.domain.errors import InvalidInputError
from guardcal.files.scores import ScoreTable
from guardcal.stats.arrays import Ints

MAX_STREAMS = 10_000

Rows = NDArray[np.int32]
Origin = tuple[str | None, str | None]
"""A source and a detector as the file gives them."""

_ROW = np.dtype(
    [
        ("score", np.float64),
        ("time", np.int64),
        ("attack", np.bool_),
        ("origin", np.uint16),
        ("line", np.uint32),
        ("id_hash", np.uint32),  # 0 for no id.
        ("start", np.int64),  # Where the id, group and tags are in the temporary file.
        ("size", np.uint16),
        ("checksum", np.uint32),
    ]
)


@dataclass(frozen=True)
class Staged:
    rows: NDArray[np.void]
    origins: list[Origin]
    labelled: bool
    unit: str
    notes: list[str]
    spool: IO[bytes]
    requests: Ints
    """For a panel, a number for each score that its request's other scores share. Else empty."""

    def place(self, row: int | np.integer[Any]) -> str:
        return f"{self.unit} {self.rows['line'][row]}"

    def details(self, rows: Rows) -> list[dict[str, Any]]:
        """The id, group and tags of each row, as the API takes them."""
        spans = zip(
            self.rows["start"][rows].tolist(), self.rows["size"][rows].tolist(), strict=True
        )
        items = []
        for start, size in spans:
            if size:
                self.spool.seek(start)
            items.append(self.spool.read(size) if size else b"{}")
        decoded: list[dict[str, Any]] = json.loads(b"[" + b",".join(items) + b"]")
        return decoded


def stage(
    parts: Iterable[ScoreTable], spool: IO[bytes], now: datetime, *, for_panel: bool = False
) -> Staged:
    # A bytearray grows in place; joining arrays at the end would need twice the memory.
    packed, requests = bytearray(), bytearray()
    origins: dict[Origin, int] = defaultdict(lambda: len(origins))
    for part in parts:
        check_part(part, now)
        numbers = [origins[origin] for origin in zip(part.source, part.detector, strict=True)]
        if len(origins) > MAX_STREAMS:
            raise InvalidInputError(
                f"there are more than {MAX_STREAMS:,} pairs of source and detector, which is more "
                "streams than a service keeps. Check those columns, or leave one out with --ignore."
            )
        packed += _pack(part, numbers, spool).tobytes()
        requests += _request_numbers(part).tobytes() if for_panel else b""
    rows = np.frombuffer(packed, _ROW)
    return Staged(
        rows,
        list(origins),
        "label" in part.columns,
        part.unit,
        part.notes,
        spool,
        np.frombuffer(requests, np.int64),
    )


def _request_numbers(part: ScoreTable) -> Ints:
    """A request is a row or, where a column names the detector, all the rows with one id."""
    if "detector" not in part.columns:
        return part.row
    if None in part.id:
        raise InvalidInputError(
            f"{part.unit} {part.line[part.id.index(None)]} has no id, and --panel needs one to "
            "find a request's other scores. Name the column with --id-column."
        )
    return np.fromiter(map(hash, part.id), np.int64, len(part))


def _pack(part: ScoreTable, origins: list[int], spool: IO[bytes]) -> NDArray[np.void]:
    rows = np.zeros(len(part), _ROW)
    rows["score"], rows["time"], rows["attack"] = part.score, part.time, part.attack
    rows["origin"], rows["line"] = origins, part.line
    if any(part.id) or any(part.group) or any(part.tags):
        details = list(map(_encode, part.id, part.group, part.tags))
        rows["id_hash"] = [hash(id) % 0xFFFFFFFF + 1 if id else 0 for id in part.id]
        rows["size"] = list(map(len, details))
        rows["start"] = spool.tell() + np.cumsum(rows["size"], dtype=np.int64) - rows["size"]
        rows["checksum"] = list(map(zlib.crc32, details))
        # An unbuffered write may be short when the disk fills; the next one then raises.
        rest = memoryview(b"".join(details))
        while rest:
            rest = rest[spool.write(rest) :]
    return rows


def _encode(id: str | None, group: str | None, tags: dict[str, str]) -> bytes:
    given: dict[str, object] = {"id": id} if id else {}
    if group:
        given["group"] = group
    if tags:
        given["tags"] = dict(sorted(tags.items()))
    return to_json(given) if given else b""
