"""One stream driven through the workflows and a real database, on a clock that the test moves."""

import hashlib
from datetime import timedelta

import numpy as np

from guardcal.domain.access import ADMIN, Selection
from guardcal.domain.batch import NO_TIME, Batch, Details
from guardcal.domain.calibration.state import Tuning
from guardcal.domain.names import StreamName
from guardcal.domain.stream_limits import StreamLimits
from guardcal.storage import alerts, states
from guardcal.storage.scores.rows import Criteria
from guardcal.workflows.accept import accept
from guardcal.workflows.announce import Audience
from guardcal.workflows.ingest import ingest
from guardcal.workflows.policy import change_stream_policy
from guardcal.workflows.recalibrate import recalibrate
from guardcal.workflows.remove import remove
from tests.support.simulate import START


class Clocked:
    """Each action takes a second, and gives the threshold record that follows it."""

    def __init__(self, database, source, detector="default", **policy):
        self.database, self.now, self.warm = database, START, None
        self.name = StreamName(source, detector)
        self.selection = Selection(source=source)
        self.set_policy(**policy)

    def post(self, scores, *, size=None, group=None, attack=False, applied=None):
        scores = np.asarray(scores, np.float64)
        for part in np.split(scores, range(size or len(scores), len(scores), size or 1)):
            n, digest = len(part), hashlib.sha256(part.tobytes()).digest()
            details = group and [Details(None, group, None)] * n
            columns = part, np.full(n, NO_TIME), np.full(n, attack)
            batch = Batch(self.name, *columns, details, digest, applied=applied)
            ingest(self.database, [batch], lambda: self.now, StreamLimits(10_000))
            self.wait()
        return self.record

    def set_policy(self, **changes):
        self.id, _ = change_stream_policy(
            self.database, self.name, changes, ADMIN, self.now, StreamLimits(10_000)
        )
        return self.wait()

    def accept(self):
        accept(self.database, self.name, ADMIN, self.now)
        return self.wait()

    def remove(self, **criteria):
        assert remove(self.database, self.selection, Criteria(**criteria), ADMIN, self.now)
        return self.wait()

    def wait(self, **duration):
        self.now += timedelta(**duration)
        options = {"tuning": Tuning(), "audience": Audience("", False), "now": self.now}
        self.warm = recalibrate(self.database, self.id, self.warm, force=True, **options).warm
        self.now += timedelta(seconds=1)
        with self.database.read() as connection:
            self.state = states.load(connection, self.id, Tuning()).state
        self.record = self.state.published.record
        return self.record

    def alerts(self):
        with self.database.read() as connection:
            return alerts.listing(connection, self.selection, "", limit=100)
