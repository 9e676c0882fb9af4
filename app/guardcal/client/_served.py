"""The last threshold heard from the service, in memory and on disk."""

import hashlib
import json
import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ._values import Name, direction, finite, optional

MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)
"""What reading a document of the wrong shape can raise."""


class ServedLevel(NamedTuple):
    budget: float
    name: str
    threshold: float


class Served(NamedTuple):
    threshold: float | None
    flag: str
    status: str
    version: int
    mode: str | None = None
    """None from a service or a cache file that is older than modes."""
    levels: tuple[ServedLevel, ...] = ()
    """Those that have a threshold, the smallest budget first."""


class ServedPanel(NamedTuple):
    thresholds: dict[str, float | None] | None
    flags: dict[str, str]
    status: str
    version: int
    mode: str | None


class Heard(NamedTuple):
    served: Served | ServedPanel
    at: float
    """When the service last confirmed it, on the monotonic clock."""


def parse_served(record: Any, kind: str) -> Served | ServedPanel:
    """Unknown fields and statuses pass, so that the service can be upgraded first."""
    status, version, mode = record["status"], record["version"], record.get("mode")
    if type(status) is not str or type(version) is not int or not isinstance(mode, str | None):
        raise ValueError("not a threshold record")
    if kind == "panel":
        flags = {member: direction(flag) for member, flag in record["flags"].items()}
        return ServedPanel(_member_thresholds(record, flags), flags, status, version, mode)
    threshold, flag = optional(record["threshold"], "threshold"), direction(record["flag"])
    return Served(threshold, flag, status, version, mode, _levels(record))


def _levels(record: Any) -> tuple[ServedLevel, ...]:
    levels = (
        ServedLevel(finite(level["budget"], "budget"), name, finite(threshold, "threshold"))
        for name, level in (record.get("levels") or {}).items()
        if (threshold := level["threshold"]) is not None
    )
    return tuple(sorted(levels))


def _member_thresholds(record: Any, flags: dict[str, str]) -> dict[str, float | None] | None:
    if (thresholds := record["thresholds"]) is None:
        return None
    if thresholds.keys() != flags.keys():
        raise ValueError("thresholds and flags name different members")
    return {member: optional(threshold, "threshold") for member, threshold in thresholds.items()}


def _as_record(served: Served | ServedPanel) -> dict[str, object]:
    if isinstance(served, ServedPanel):
        return served._asdict()
    levels = {name: {"budget": budget, "threshold": cut} for budget, name, cut in served.levels}
    return served._asdict() | {"levels": levels}


def cache_path(directory: Path, name: Name) -> Path:
    # The digest keeps apart names that differ only in case, or in what a file name cannot hold.
    # A stream's leaves out the kind, as release 0.1.0's did.
    digest = hashlib.sha256(json.dumps(name if name.is_panel else name[:2]).encode()).hexdigest()
    return directory / f"{name.source.replace(':', '_')}-{digest[:24]}.json"


def load(directory: Path, name: Name) -> Heard:
    record = json.loads(cache_path(directory, name).read_bytes())
    if Name(record["source"], record[name.kind], name.kind) != name:
        raise ValueError("it belongs to another stream")
    age = max(0, time.time() - finite(record["confirmed_at"], "confirmed_at"))
    return Heard(parse_served(record, name.kind), time.monotonic() - age)


def save(directory: Path, name: Name, served: Served | ServedPanel) -> None:
    """Readers, in any process and after any crash, find the old file or the new one."""
    record = {**name.fields(), **_as_record(served), "confirmed_at": time.time()}
    directory.mkdir(parents=True, exist_ok=True)
    draft = directory / f".{uuid.uuid4().hex}.tmp"
    try:
        with draft.open("wb") as file:
            file.write(json.dumps(record).encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(cache_path(directory, name))
    finally:
        with suppress(OSError):
            draft.unlink()
