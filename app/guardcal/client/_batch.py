"""One stream's scores, encoded once so that a retry is the same bytes under the same key."""

import json
import time
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime

from ._queue import Entry
from ._values import Name

APPLIED = "applied_threshold"

# The service's two routes share their keys only for JSON with no spaces.
_encode = json.JSONEncoder(separators=(",", ":")).encode


@dataclass(eq=False)
class SealedBatch:
    """The body changes only when the service has refused it. The key never does, so a new body
    is refused if an earlier one was in fact stored."""

    name: Name
    entries: list[Entry]
    sealed_at: float
    clock_offset: float | None
    """With an offset, scores carry their time on the service's clock, so ours may be wrong."""
    names_threshold: bool
    bare_because: str | None = None
    """The refusal after which ids, groups, tags and times are left out."""
    key: str = field(default_factory=lambda: f"{time.time_ns() // 10**6:012x}-{uuid.uuid4()}")
    """Keys that rise with time share a page of the service's index, which saves most of its WAL."""
    body: bytes = b""

    def __post_init__(self) -> None:
        self.encode()

    def encode(self) -> None:
        items = [self._item(entry) for entry in self.entries]
        document: dict[str, object] = {"requests" if self.name.is_panel else "scores": items}
        if self.names_threshold:
            document[APPLIED] = self.entries[0][5]
        self.body = _encode(document).encode()

    def addressed(self) -> bytes:
        """As one of many in a request, where no URL or header can say whose it is."""
        address = _encode({**self.name.fields(), "idempotency_key": self.key}).encode()
        return address[:-1] + b"," + self.body[1:]

    def _item(self, entry: Entry) -> object:
        score, at, id_, group, tags, _ = entry
        details: dict[str, object] = {}
        if not self.bare_because:
            if id_:
                details["id"] = id_
            if group:
                details["group"] = group
            if tags:
                details["tags"] = tags
            if (offset := self.clock_offset) is not None:
                details["observed_at"] = datetime.fromtimestamp(at + offset, UTC).isoformat()
        if self.name.is_panel:
            return {"scores": score, **details}
        return {"score": score, **details} if details else score
