"""One stream driven through the product's own ingest order and step, with no database or clock."""

import hashlib
from datetime import UTC, datetime, timedelta

import numpy as np

from guardcal.domain.batch import NO_TIME, Batch, Head, append
from guardcal.domain.calibration.state import State, Stream
from guardcal.domain.calibration.step import step
from guardcal.domain.calibration.window import Evidence
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Policy
from guardcal.domain.scores import Scores
from guardcal.domain.times import to_micros

START = datetime(2026, 1, 1, tzinfo=UTC)
NAME = StreamName("simulated")


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def benign(rng, n, shift=0.0):
    return sigmoid(rng.normal(-6 + shift, 1.2, n))


class Simulated:
    """Each `post` is a request with `wait=true`, a second after the one before."""

    def __init__(self, pin=None, **policy):
        self.policy, self.pin, self.now = Policy(**policy), pin, START
        self.state = State(policy=self.policy)
        self.evidence = Evidence(self.state.bounds(START))
        self.head = Head(1, 0, None, None, None, self.policy.flag)

    @property
    def record(self):
        return self.state.published.record

    def post(self, scores, *, groups=None, age=None, attack=False, force=True, split=None):
        """`groups` are non-zero integers; `age` is how long ago the scores were observed.

        `split` orders the scores as if requests of that size had all arrived before one step.
        """
        self.now += timedelta(seconds=1)
        score = np.asarray(scores, np.float64)
        n = len(score)
        observed = np.full(n, NO_TIME if age is None else to_micros(self.now - age))
        if split:
            observed = to_micros(self.now) - n + np.arange(n) // split
        digest = hashlib.blake2b(score.tobytes(), digest_size=16).digest()
        batch = Batch(NAME, score, observed, np.full(n, attack), None, digest)
        first = self.head.last_seq + 1
        self.head, rows = append(self.head, batch, np.arange(n), self.now)
        group = np.zeros(n, np.int64) if groups is None else np.asarray(groups, np.int64)
        stored = Scores(
            seq=rows.seq,
            risk=rows.score if self.policy.flag == "above" else 0.0 - rows.score,
            time=rows.time,
            sent=rows.sent_seq,
            flagged=rows.flagged,
            group=group[rows.sent_seq - first],
            attack=rows.attack,
            late=rows.late,
        )
        stream = Stream(NAME, self.policy, self.head.last_score_at or START, self.pin)
        self.state, self.evidence = step(
            stream,
            self.state,
            self.evidence,
            stored,
            through=self.head.last_seq,
            now=self.now,
            force=force,
        )
        self.head = Head(**vars(self.head) | {"threshold": self.record.threshold})
        return self.record

    def wait(self, **duration):
        self.now += timedelta(**duration)
        return self.post([], force=False)
