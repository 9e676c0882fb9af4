"""Streams' evidence between steps: bounded in bytes, least recently used out first."""

import threading
from collections import OrderedDict

from guardcal.workflows.recalibrate import Warm


class WindowCache:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._entries = OrderedDict[int, Warm]()
        self._lock = threading.Lock()
        self.nbytes = 0

    def get(self, stream_id: int) -> Warm | None:
        return self._entries.get(stream_id)

    def put(self, stream_id: int, warm: Warm | None) -> None:
        with self._lock:
            if old := self._entries.pop(stream_id, None):
                self.nbytes -= old.nbytes
            if warm:
                self._entries[stream_id] = warm
                self.nbytes += warm.nbytes
            while self.nbytes > self._max_bytes:
                self.nbytes -= self._entries.popitem(last=False)[1].nbytes

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self.nbytes = 0
