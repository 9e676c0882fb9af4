"""Say what is wrong once, and say when it is over."""

import logging
import threading
from collections.abc import Hashable

logger = logging.getLogger("guardcal.client")


class Log:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._causes: dict[Hashable, Hashable] = {}

    def problem(self, task: Hashable, message: str, cause: Hashable = None) -> None:
        """Warn, unless this cause is already troubling this task or another."""
        cause = cause or task
        if self._causes.get(task) == cause:
            return
        with self._lock:
            known = cause in self._causes.values()
            self._causes[task] = cause
        if not known:
            logger.warning("guardcal: %s", message)

    def recovered(self, task: Hashable, message: str) -> None:
        with self._lock:
            cause = self._causes.pop(task, None)
        if cause is not None:
            logger.info("guardcal: %s", message)
