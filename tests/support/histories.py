"""Random histories of shifts, floods, censoring, outages, accepts and changes of policy."""

from copy import copy
from dataclasses import replace
from datetime import timedelta

import numpy as np

from guardcal.domain.calibration.window import gathered
from guardcal.domain.times import to_micros
from guardcal.storage import codecs
from tests.support.simulate import Simulated, benign

ACTS = {
    "steady": 6,
    "shift": 2,
    "flood": 2,
    "abuser": 1,
    "censored": 1,
    "outage": 1,
    "attacks": 1,
    "backfill": 1,
    "silence": 1,
    "accept": 1,
    "policy": 1,
}
CHANGES = [{"on_drift": "tighten"}, {"on_drift": "follow"}, {"budget": 0.05}, {"window_size": 3_000}]


class History:
    """Tells the same acts to any number of streams. `doomed` scores reach only the first."""

    def __init__(self, seed, streams=1):
        self.rng = rng = np.random.default_rng(seed)
        policy = {"on_drift": str(rng.choice(["follow", "tighten"])), "stale_after_seconds": None}
        self.streams = [Simulated(**policy) for _ in range(streams)]
        self.level, self.grouped, self.users, self.doomed = 0, rng.random() < 0.5, 100, []
        self.send(benign(rng, 2_500), size=500)

    def act(self, doomed=0.0, acts=ACTS):
        """One act, of whose scores this share is doomed. Gives its name."""
        rng, weights = self.rng, np.array(list(acts.values()))
        name = str(rng.choice(list(acts), p=weights / weights.sum()))
        options = {"doomed": doomed, "size": int(rng.choice([100, 250, 1_000]))}
        if name == "shift":
            self.level = rng.choice([0, 1.3, -3])
        if name in ("steady", "shift"):
            self.send(benign(rng, 1_000, self.level), **options)
        elif name in ("flood", "abuser"):
            group = int(rng.integers(1, 9)) if name == "abuser" else None
            self.send(benign(rng, rng.choice([30, 200, 600]), 10), group=group, **options)
        elif name == "censored":
            for _ in range(14):
                scores, cut = benign(rng, 250, self.level), self.streams[-1].record.threshold
                self.send(scores[scores <= (cut or 1)], doomed=doomed)
        elif name == "outage":
            self.send(np.zeros(300), **options)
        elif name == "attacks":
            self.send(benign(rng, 30, 6), attack=True, doomed=doomed)
        elif name == "backfill":
            self.send(benign(rng, 50, 1), age=timedelta(hours=3), doomed=doomed)
        else:
            hours, change = int(rng.choice([2, 30])), CHANGES[rng.integers(len(CHANGES))]
            for stream in self.streams:
                if name == "silence":
                    stream.wait(hours=hours)
                else:
                    stream.accept() if name == "accept" else stream.set_policy(**change)
        return name

    def send(self, scores, size=10_000, doomed=0.0, group=None, age=timedelta(), attack=False):
        for part in np.split(scores, range(size, len(scores), size)):
            n, first = len(part), self.streams[0]
            times = to_micros(first.now - age) + np.arange(n)
            groups = np.full(n, group) if group else self.grouped * (self.users + np.arange(n) // 3)
            self.users += n
            spared = self.rng.random(n) >= doomed
            for stream in self.streams:
                rows = slice(None) if stream is first else spared
                stream.post(part[rows], groups=groups[rows], times=times[rows], attack=attack)
            self.doomed += first.stored.seq[~spared].tolist()

    def remove_doomed(self):
        first, *others = self.streams
        first.remove(self.doomed)
        for stream in others:
            stream.wait()
        self.doomed = []


def restarted(stream, *, sums=True):
    """As a new process finds it: read back from its stored text, with no scores in memory."""
    state, published, twin = stream.state, stream.published, copy(stream)
    stored = codecs.decode_state(
        codecs.encode_decisions(state),
        codecs.encode_published(state.policy, published),
        codecs.RECORD.dump_json(published.record),
        codecs.SUMMARY.dump_json(published.summary),
        codecs.encode_sums(state) if sums else None,
    )
    twin.state, bounds = replace(stored, due_at=state.due_at), stream.evidence.bounds
    twin.evidence = gathered(stream.past.evidence(bounds, 100_000), bounds, 100_000)
    return twin


def served(stream):
    """Less `budget_breach`, which goes by what was flagged at the time."""
    record = stream.record
    alerts = tuple(kind for kind in record.alerts if kind != "budget_breach")
    return record.status, record.reason, record.threshold, record.n, record.recall, alerts
