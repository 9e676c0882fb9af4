"""A fleet's rules, loans, levels and panels, for `freeze_databases --fleet`."""

import numpy as np

from scripts.incident_streams import expect, settle, traffic
from tests.support.panels import RemotePanel, correlated
from tests.support.server import eventually

RULES = [
    {"source": "free:*", "policy": {"borrow_from": "free:*"}},
    {"detector": "next", "policy": {"mode": "shadow"}},
]
WEIGHTS = {"injection": 2, "toxicity": 1}


def fill(server):
    rng = np.random.default_rng(4)
    server.call("PUT", "/v1/policy/rules", {"rules": RULES})
    server.call("PUT", "/v1/attacks", {"scores": [0.9, 0.5, 0.001]}, detector="default")
    for number in range(12):
        server.stream(f"free:{number}").post(traffic(rng, 160))
    server.stream("free:new").post(traffic(rng, 5))
    eventually(lambda: server.stream("free:new").get()["status"] == "borrowed")
    server.stream("levelled", "next").post(traffic(rng, 200))

    levelled = server.stream("levelled")
    settle(levelled, rng, levels={"block": 0.005, "log": 0.1})
    levelled.call("PUT", "/pin", {"threshold": 0.9, "note": "launch"}, level="block")

    abused = server.stream("abused")
    abused.post({"score": s, "group": f"u{n}"} for n, s in enumerate(traffic(rng, 900)))
    assert abused.post(traffic(rng, 200, 10), group="abuser")["set_aside"]

    stuck = RemotePanel(server, "panel-stuck", WEIGHTS)
    stuck.post(correlated(rng, 1_000, 2).round(4))
    expect(stuck.post(correlated(rng, 300, 2).round(4) * [1, 0]), "held", "stuck")

    flooded = RemotePanel(server, "panel-flooded", WEIGHTS)
    flooded.set_policy(on_drift="tighten")
    flooded.post(correlated(rng, 1_000, 2).round(4))
    expect(flooded.post((correlated(rng, 500, 2) + 3).round(4)), "held", "median_drift")
