"""One stream driven through the product's own ingest order and step, with no database or clock."""

import hashlib
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from guardcal.domain.batch import NO_TIME, Batch
from guardcal.domain.calibration.state import Requests
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Policy
from guardcal.domain.times import to_micros
from guardcal.workflows.rehearse import Rehearsal, ScoresInMemory

START = datetime(2026, 1, 1, tzinfo=UTC)
NAME = StreamName("simulated")


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def benign(rng, n, shift=0.0):
    return sigmoid(rng.normal(-6 + shift, 1.2, n))


class Simulated(Rehearsal):
    """Each action is a request with `wait=true`, a second after the one before."""

    def __init__(self, pin=None, **policy):
        super().__init__(NAME, Policy(**policy), START)
        self.pin, self.now = pin, START

    @property
    def record(self):
        return self.published.record

    def post(
        self,
        scores,
        *,
        groups=None,
        age=None,
        attack=False,
        force=True,
        split=None,
        times=None,
        applied=None,
    ):
        """`groups` are non-zero integers; `age` is how long ago the scores were observed.

        `split` orders the scores as if requests of that size had all arrived before one step.
        `times` gives each score's own, in microseconds. `applied` is as in `Batch`.
        """
        self.now += timedelta(seconds=1)
        score = np.asarray(scores, np.float64)
        n = len(score)
        observed = np.full(n, NO_TIME if age is None else to_micros(self.now - age))
        if split:
            observed = to_micros(self.now) - n + np.arange(n) // split
        digest = hashlib.blake2b(score.tobytes(), digest_size=16).digest()
        observed = observed if times is None else np.asarray(times, np.int64)
        batch = Batch(NAME, score, observed, np.full(n, attack), None, digest, applied=applied)
        group = np.zeros(n, np.int64) if groups is None else np.asarray(groups, np.int64)
        self.stored = self.store(batch, group, self.now)
        return self.step(self.now, force=force)

    def wait(self, **duration):
        self.now += timedelta(**duration)
        return self.post([], force=False)

    def accept(self):
        return self._ask(Requests(accept=True))

    def set_policy(self, **changes):
        self.policy = replace(self.policy, **changes)
        return self._ask(None)

    def remove(self, seqs):
        gone = np.isin(self.past.all.seq, seqs)
        benign_seqs = self.past.all.seq[gone & ~self.past.all.attack]
        self.past = ScoresInMemory(self.past.all[~gone])
        return self._ask(Requests(int(benign_seqs.min()) if len(benign_seqs) else None))

    def _ask(self, requests):
        self.now += timedelta(seconds=1)
        return self.step(self.now, requests)
