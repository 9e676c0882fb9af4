"""Any sequence of requests and restarts leaves the service agreeing with a list of scores."""

import os
import uuid
from contextlib import ExitStack

import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from guardcal.web import app
from tests.support.oracle import oracle_threshold
from tests.support.server import environment

POLICIES = st.fixed_dictionaries(
    {},
    optional={
        "budget": st.sampled_from([0.15, 0.3]),
        "confidence": st.sampled_from([0.8, 0.95]),
        "window_size": st.sampled_from([20, 45, 500]),
        "flag": st.sampled_from(["above", "below"]),
    },
)


class Restartable:
    """The whole application in this process, since a real restart takes seconds."""

    def __init__(self):
        self._running = ExitStack()

    def restart(self):
        self.close()
        client = TestClient(app.create_app(), base_url="http://localhost")
        self._client = self._running.enter_context(client)

    def close(self):
        self._running.close()

    def call(self, method, path, body=None, **options):
        reply = self._client.request(method, path, json=body, **options)
        assert reply.is_success, reply.text
        return reply.json()


class Machine(RuleBasedStateMachine):
    """Scores come from one distribution, so that no monitor has cause to restart the window."""

    def __init__(self, service):
        super().__init__()
        self.service, self.source = service, uuid.uuid4().hex
        self.rng, self.start = np.random.default_rng(0), np.datetime64("now") - 3_000
        self.kept, self.requests, self.made = [], [], 0
        self.policy, self.pinned, self.last = {}, None, None

    def call(self, method, route, body=None, **options):
        return self.service.call(method, f"/v1/sources/{self.source}{route}", body, **options)

    @initialize()
    def create(self):
        self.change_policy({"budget": 0.3, "confidence": 0.8, "window_size": 45, "flag": "above"})

    @rule(count=st.integers(1, 30), keyed=st.booleans(), attack=st.integers(0, 4))
    def post(self, count, keyed, attack):
        label = "attack" if attack == 4 else "benign"
        items = [self._item(label, with_id=not keyed) for _ in range(count)]
        headers = {"Idempotency-Key": str(len(self.requests))} if keyed else {}
        self.requests.append((items, headers))
        assert self._send(items, headers) == (count, 0)
        self.kept += items

    @precondition(lambda self: self.requests)
    @rule(data=st.data())
    def retry(self, data):
        items, headers = self.requests[data.draw(st.integers(0, len(self.requests) - 1))]
        # A key replays its first answer. An id is free again once its score has been removed.
        new = [] if headers else [item for item in items if item not in self.kept]
        expected = (len(items), 0) if headers else (len(new), len(items) - len(new))
        assert self._send(items, headers) == expected
        self.kept += new

    @rule(first=st.integers(0, 60), count=st.integers(1, 60))
    def remove(self, first, count):
        since, until = f"{self.start + first}Z", f"{self.start + first + count}Z"
        left = [item for item in self.kept if not since <= item["observed_at"] < until]
        body = {"source": self.source, "since": since, "until": until}
        removed = self.service.call("POST", "/v1/scores/remove", body)["removed"]
        assert removed == len(self.kept) - len(left)
        self.kept = left

    @rule(changes=POLICIES)
    def change_policy(self, changes):
        self.call("PATCH", "/policy", changes)
        self.policy |= changes

    @rule(threshold=st.none() | st.floats(-2, 2))
    def pin(self, threshold):
        if threshold is None:
            self.call("DELETE", "/pin")
        else:
            self.call("PUT", "/pin", {"threshold": threshold})
        self.pinned = threshold

    @rule()
    def restart(self):
        self.service.restart()
        assert self.call("GET", "/threshold") == self.last

    @invariant()
    def stores_what_the_model_does(self):
        exported = self.call("GET", "/scores")["scores"]
        assert [row["score"] for row in exported] == [item["score"] for item in self.kept]

    @invariant()
    def serves_what_the_model_does(self):
        record, (n, calibrated) = self.call("GET", "/threshold"), self._expected()
        assert record["n"] == n
        if self.pinned is not None:
            assert (record["status"], record["threshold"]) == ("pinned", self.pinned)
        elif np.isnan(calibrated):
            assert record["status"] in ("warming_up", "held")
            assert record["certified_fpr"] is None
        else:
            assert (record["status"], record["threshold"]) == ("certified", calibrated)
        if self.last:
            moved = any(record[field] != self.last[field] for field in ("threshold", "status"))
            assert record["version"] >= self.last["version"] + moved
        self.last = record

    def _expected(self):
        benign = [item for item in self.kept if item["label"] == "benign"]
        window = sorted(benign, key=lambda item: item["observed_at"])[-self.policy["window_size"] :]
        sign = 1 if self.policy["flag"] == "above" else -1
        risks = [sign * item["score"] for item in window]
        if not risks:
            return 0, np.nan
        promise = self.policy["budget"], self.policy["confidence"]
        return len(risks), sign * oracle_threshold(risks, *promise)

    def _item(self, label, with_id):
        self.made += 1
        item = {"score": self.rng.normal(), "label": label}
        item["observed_at"] = f"{self.start + self.made}Z"
        return item | {"id": str(self.made)} if with_id else item

    def _send(self, items, headers):
        reply = self.call("POST", "/scores?wait=true", {"scores": items}, headers=headers)
        return reply["accepted"], reply["duplicates"]


@pytest.fixture
def service(database, database_url, monkeypatch):
    monkeypatch.setattr(os, "environ", environment(database_url=database_url))
    # Building the routes is the slow part of starting, and they hold no state.
    api = app.create_api()
    monkeypatch.setattr(app, "create_api", lambda: api)
    running = Restartable()
    running.restart()
    yield running
    running.close()


def test_the_service_agrees_with_a_simple_model(service):
    seeded = settings(
        max_examples=8,
        stateful_step_count=25,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Machine(service), settings=seeded)
