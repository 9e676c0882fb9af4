"""How one worker tells the others on its port that their thresholds may be out of date."""

import mmap
import os
from pathlib import Path

FOLDER_VARIABLE = "_GUARDCAL_WORKER_FOLDER"
"""Not a setting: `serve` passes it to its workers."""

_SIZE = 8


class WorkerSignal:
    """Shared memory whose value changes with each signal, so that checking costs no query.

    A process with no sibling workers maps nothing.
    """

    def __init__(self) -> None:
        self._shared = None
        if folder := os.environ.get(FOLDER_VARIABLE):
            with Path(folder, "signal").open("a+b") as file:
                file.truncate(_SIZE)
                self._shared = mmap.mmap(file.fileno(), _SIZE)

    def send(self) -> None:
        if self._shared:
            # Random, since counting would need a lock between processes.
            self._shared[:] = os.urandom(_SIZE)

    def last_sent(self) -> bytes | None:
        return self._shared[:] if self._shared else None
