"""Panels for tests: scores, an independent elimination, and a simulated and a served panel."""

import hashlib
from datetime import timedelta

import numpy as np
from scipy.stats import binom

from guardcal.domain.batch import NO_TIME, Batch
from guardcal.domain.names import StreamName
from guardcal.domain.panels import Member, MemberScores
from guardcal.domain.policy import Policy
from guardcal.workflows.rehearse import Rehearsal
from tests.support.server import RemoteStream
from tests.support.simulate import START, Simulated


def correlated(rng, n, members, rho=0.5):
    """Standard normal scores, a row for each request."""
    common = rng.normal(size=(n, 1))
    return np.sqrt(rho) * common + np.sqrt(1 - rho) * rng.normal(size=(n, members))


def eliminated(rows, weights, budget, confidence=0.95):
    """The method as it is written down, on dicts of scores. It shares no code with the product."""
    allowed = int((binom.cdf(np.arange(len(rows)), len(rows), budget) <= 1 - confidence).sum()) - 1
    rows, turns, thresholds = list(rows), dict.fromkeys(weights, 0), {}
    for _ in range(allowed + 1):
        name = min(weights, key=lambda n: (turns[n] / weights[n], -weights[n], n))
        turns[name] += 1
        highest = max(range(len(rows)), key=lambda i, name=name: rows[i][name])
        thresholds[name] = rows.pop(highest)[name]
    return thresholds


def flagged_share(record, rows):
    """`rows` has a column for each member, in name order, and high is risky."""
    return float((rows > np.array(list(record.thresholds.values()))).any(axis=1).mean())


class SimulatedPanel(Simulated):
    def __init__(self, members=3, **policy):
        self.names = tuple(f"d{number:02}" for number in range(members))
        members = [Member(name, 1.0, "above") for name in self.names]
        Rehearsal.__init__(
            self, StreamName("simulated", "panel:p"), Policy(**policy), START, members
        )
        self.now = START

    def post(self, rows, *, groups=None, attack=False, force=True):
        self.now += timedelta(seconds=1)
        rows = np.asarray(rows, float).reshape(-1, len(self.names))
        n, digest = len(rows), hashlib.blake2b(rows.tobytes(), digest_size=16).digest()
        columns = (np.zeros(n), np.full(n, NO_TIME), np.full(n, attack))
        batch = Batch(self.name, *columns, None, digest, members=MemberScores(self.names, rows))
        group = np.zeros(n, np.int64) if groups is None else np.asarray(groups, np.int64)
        self.stored = self.store(batch, group, self.now)
        return self.step(self.now, force=force)

    def post_in(self, size, rows):
        return [self.post(rows[start : start + size]) for start in range(0, len(rows), size)]


class RemotePanel(RemoteStream):
    """One source's panel, which has the source's name too. It is defined on creation."""

    def __init__(self, server, source, weights, budget=0.02):
        super().__init__(server, source, f"panel:{source}")
        self.names, self.definition = sorted(weights), f"/v1/panels/{source}"
        self.own_path = f"/v1/sources/{source}/panels/{source}"
        server.call("PUT", self.definition, {"detectors": weights, "budget": budget})

    def requests(self, rows, **columns):
        return [
            {"scores": dict(zip(self.names, map(float, row), strict=True))}
            | {field: values[number] for field, values in columns.items()}
            for number, row in enumerate(rows)
        ]

    def send(self, body, **options):
        url = f"{self.own_path}/scores"
        return self.server.http.post(url, json=body, params={"wait": True}, **options)

    def post(self, rows, *, label="benign", **columns):
        reply = self.send({"requests": self.requests(rows, **columns), "label": label})
        assert reply.status_code == 200, reply.text
        return reply.json()["threshold"]

    def record(self):
        return self.server.call("GET", f"{self.own_path}/threshold")
