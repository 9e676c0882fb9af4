"""Replacing or deleting a detector's attack suite."""

from datetime import datetime

import numpy as np

from guardcal.domain.access import Caller, Selection
from guardcal.domain.errors import ConflictError, no_attack_suite
from guardcal.storage import attack_suites, events, panels, policies, states, streams
from guardcal.storage.attack_suites import AttackSuite
from guardcal.storage.db.database import Database


def change_suite(
    database: Database, detector: str, suite: AttackSuite | None, caller: Caller, now: datetime
) -> int:
    """None deletes it. Gives the number of the detector's streams, which are all recalibrated."""
    with database.write() as connection:
        # Streams are created under this lock too, so none can miss the change.
        policies.lock(connection)
        stream_ids = list(streams.names(connection, Selection(detector=detector)))
        if suite is not None:
            if panels.weights_of(connection, detector):
                raise ConflictError(
                    f"{detector} is a panel, whose attacks need a score from every member. "
                    'Post them as its requests, with "label": "attack".'
                )
            old = attack_suites.find(connection, detector)
            if old and old.ids == suite.ids and np.array_equal(old.scores, suite.scores):
                return len(stream_ids)
            attack_suites.save(connection, detector, suite)
        elif not attack_suites.delete(connection, detector):
            raise no_attack_suite(detector)
        states.invalidate(connection, stream_ids, now)
        detail = {"count": len(suite.scores) if suite else 0}
        events.add(connection, "attacks", caller, now, detail, detector=detector)
    return len(stream_ids)
