"""Streams' evidence between steps: bounded in bytes, least recently used out first."""

import threading
from collections import OrderedDict

from guardcal.workflows.recalibrate import CachedEvidence

LARGE_BYTES = 2 * 2**20
"""About five default windows. Reading so much again takes a noticeable part of a second."""


class WindowCache:
    """Large and small windows are kept apart, and whichever kind holds more gives way.

    So each kind can count on half of the cache, and may use all that the other leaves.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._entries = {large: OrderedDict[int, CachedEvidence]() for large in (False, True)}
        self._nbytes = dict.fromkeys(self._entries, 0)
        self._large: dict[int, bool] = {}
        self._lock = threading.Lock()

    def get(self, stream_id: int) -> CachedEvidence | None:
        return self._entries[bool(self.is_large(stream_id))].get(stream_id)

    def is_large(self, stream_id: int) -> bool | None:
        """As last seen, even if it has been dropped since. None if it was never seen."""
        return self._large.get(stream_id)

    def put(self, stream_id: int, warm: CachedEvidence | None) -> None:
        with self._lock:
            was_large = bool(self.is_large(stream_id))
            if old := self._entries[was_large].pop(stream_id, None):
                self._nbytes[was_large] -= old.nbytes
            if warm:
                large = self._large[stream_id] = warm.nbytes > LARGE_BYTES
                self._entries[large][stream_id] = warm
                self._nbytes[large] += warm.nbytes
            while sum(self._nbytes.values()) > self._max_bytes:
                large = self._nbytes[True] >= self._nbytes[False]
                self._nbytes[large] -= self._entries[large].popitem(last=False)[1].nbytes
