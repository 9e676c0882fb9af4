"""Keeping this process on the database's clock, and that clock's jumps on record."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from guardcal.domain.calibration.state import Tuning
from guardcal.domain.errors import UnavailableError
from guardcal.domain.timekeeping import JUMP, NOTE_EVERY, Readings
from guardcal.runtime import clock
from guardcal.storage import timekeeping
from guardcal.storage.db.database import Database
from guardcal.workflows.set_back import set_back

log = logging.getLogger(__name__)


class Timekeeper:
    def __init__(self, database: Database, tuning: Tuning) -> None:
        self._database, self._tuning = database, tuning
        self.readings: Readings | None = None
        """As last stored. None before the first."""

    def read_clock(self) -> None:
        with self._database.read() as connection:
            stored = timekeeping.load(connection)
            now, shift = clock.compare(lambda: timekeeping.database_time(connection))
        # Before the first reading, nothing has been stamped with this process's time.
        used = clock.now() if self.readings else now
        if not stored or abs(now - stored.latest) > NOTE_EVERY or abs(used - now) > JUMP:
            # Noted before it is used, so that a crash cannot hide a jump. A full disk can.
            with suppress(UnavailableError):
                stored = self._note(now, used)
        clock.shift(shift)
        if stored and stored.jump and not (self.readings and self.readings.jump):
            log.warning(
                "The clock reads %s, and the latest time that is trusted is %s. %s",
                *(time.isoformat(timespec="seconds") for time in (stored.latest, stored.trusted)),
                "If it is right, see the runbook."
                if stored.behind
                else "Pruning waits until it has run steadily for as long, or for six hours.",
            )
        self.readings = stored

    def set_back(self) -> Iterable[None]:
        came_back = self.readings and self.readings.came_back
        return set_back(self._database, self._tuning, clock.now) if came_back else ()

    def _note(self, now: datetime, used: datetime) -> Readings:
        with self._database.write() as connection:
            earlier = timekeeping.load(connection, lock=True) or Readings(now, now, now, now)
            timekeeping.save(connection, readings := earlier.then(now, used))
        return readings
