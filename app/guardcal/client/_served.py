"""The last threshold heard from the service, in memory and on disk."""

import hashlib
import json
import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from guardcal.client._values import Name, finite

MALFORMED = (ValueError, TypeError, KeyError, OverflowError, RecursionError)
"""What reading a document of the wrong shape can raise."""


class Served(NamedTuple):
    threshold: float | None
    flag: str
    status: str
    version: int
    mode: str | None = None
    """None from a service or a cache file that is older than modes."""


class Heard(NamedTuple):
    served: Served
    at: float
    """When the service last confirmed it, on the monotonic clock."""


def parse_served(record: Any) -> Served:
    """Unknown fields and statuses pass, so that the service can be upgraded first."""
    threshold, flag, status = record["threshold"], record["flag"], record["status"]
    version, mode = record["version"], record.get("mode")
    if flag not in ("above", "below") or type(status) is not str or type(version) is not int:
        raise ValueError("not a threshold record")
    if mode is not None and type(mode) is not str:
        raise ValueError("not a mode")
    number = None if threshold is None else finite(threshold, "threshold")
    return Served(number, flag, status, version, mode)


def cache_path(directory: Path, name: Name) -> Path:
    # The digest keeps apart names that differ only in case, or in what a file name cannot hold.
    digest = hashlib.sha256(json.dumps(name).encode()).hexdigest()[:24]
    return directory / f"{name.source.replace(':', '_')}-{digest}.json"


def load(directory: Path, name: Name) -> Heard:
    record = json.loads(cache_path(directory, name).read_bytes())
    if (record["source"], record["detector"]) != name:
        raise ValueError("it belongs to another stream")
    age = max(0, time.time() - finite(record["confirmed_at"], "confirmed_at"))
    return Heard(parse_served(record), time.monotonic() - age)


def save(directory: Path, name: Name, served: Served) -> None:
    """Readers, in any process and after any crash, find the old file or the new one."""
    record = {**name._asdict(), **served._asdict(), "confirmed_at": time.time()}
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
