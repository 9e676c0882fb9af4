"""Cutting a stream's rows into requests. The same scores always give the same bodies and keys."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from guardcal.cli.importing.staging import Rows, Staged
from guardcal.cli.importing.streams import StreamRows
from guardcal.domain.batch import NO_TIME
from guardcal.domain.scores import Label

# Within the 1 MiB that nginx allows by default.
_MAX_BYTES = 1_000_000
_BYTES_BESIDE_DETAILS = 90
_BYTES_A_SCORE = 26


@dataclass(frozen=True)
class ImportRequest:
    label: Label
    items: list[Any]
    lot: str
    """A digest of all the lot's scores."""
    start: int
    last: bool

    @property
    def key(self) -> str:
        return f"import-{self.lot}-{self.start}"

    def halves(self) -> tuple["ImportRequest", "ImportRequest"]:
        middle = len(self.items) // 2
        return (
            replace(self, items=self.items[:middle], last=False),
            replace(self, items=self.items[middle:], start=self.start + middle),
        )


def requests_for(
    staged: Staged, lot: StreamRows, batch_size: int, import_id: str
) -> Iterator[ImportRequest]:
    """A key names the whole lot and a place in it, and not the body.

    So two files that share a batch of zeros both count, and a rerun that is cut into other
    batches is refused by the service instead of being counted again.
    """
    content = _digest(staged, lot, import_id)
    order = _in_order(staged, lot.rows, content)
    names = lot.members.names if lot.members else ()
    beside = _BYTES_BESIDE_DETAILS + sum(len(json.dumps(name)) + _BYTES_A_SCORE for name in names)
    start = 0
    while start < len(order):
        batch = order[start : start + batch_size]
        sizes = staged.rows["size"][lot.rows[batch]].astype(np.int64) + beside
        batch = batch[np.cumsum(sizes) <= _MAX_BYTES]
        end = start + len(batch)
        yield ImportRequest(
            lot.label, _items(staged, lot, batch), content.hex(), start, end == len(order)
        )
        start = end


def _digest(staged: Staged, lot: StreamRows, import_id: str) -> bytes:
    digest = hashlib.blake2b(ascii((lot.label, import_id)).encode(), digest_size=16)
    for column in ("score", "time", "checksum"):
        digest.update(staged.rows[column][lot.rows].data)
    if lot.members:
        digest.update(ascii(lot.members.names).encode())
        digest.update(staged.rows["score"][lot.members.rows].tobytes())
    return digest.digest()


def _in_order(staged: Staged, rows: Rows, seed: bytes) -> Rows:
    """Places in `rows`: by time, and otherwise shuffled, since a file's order is no history."""
    # RandomState, because NumPy keeps its sequence the same from one release to the next.
    places = np.arange(len(rows), dtype=np.int32)
    shuffled: Rows = np.random.RandomState(list(seed)).permutation(places)
    time = staged.rows["time"][rows[shuffled]]
    return shuffled if time.max() == NO_TIME else shuffled[np.argsort(time, kind="stable")]


def _items(staged: Staged, lot: StreamRows, places: Rows) -> list[Any]:
    rows = staged.rows[lot.rows[places]]
    scores: list[Any] = rows["score"].tolist()
    if lot.members:
        table = staged.rows["score"][lot.members.rows[places]].tolist()
        scores = [dict(zip(lot.members.names, request, strict=True)) for request in table]
    elif not rows["size"].any() and rows["time"].max() == NO_TIME:
        return scores
    times = np.datetime_as_string(rows["time"].astype("M8[us]"), timezone="UTC").tolist()
    items = staged.details(lot.rows[places])
    for item, score, time in zip(items, scores, times, strict=True):
        item["scores" if lot.members else "score"] = score
        if time != "NaT":
            item["observed_at"] = time
    return items
