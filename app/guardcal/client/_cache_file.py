"""A file for each stream that keeps its last threshold across a restart."""

import hashlib
import json
import os
import time
import uuid
from contextlib import suppress
from pathlib import Path

from ._served import Heard, Served, ServedPanel, parse_served
from ._values import Name, finite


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
