"""The files and commands of docs/fleet.md, on sixty tenants."""

import json
import re
from itertools import product
from textwrap import dedent, indent

import numpy as np
import pytest

from guardcal.client import Client
from tests.support.needs import ROOT
from tests.support.server import eventually

OLD, NEW = "injection@v2", "injection@v3"


@pytest.fixture
def server(start_server, new_database):
    """Its own, since the guide's rules cover every source."""
    return start_server(new_database("sqlite"), admin_key="admin-key-for-tests")


@pytest.fixture
def client(server):
    with Client(server.url, api_key=server.settings["admin_key"]) as client:
        yield client


def test_the_guide_sets_up_a_fleet_and_rolls_a_detector_out_and_back(
    guardcal, server, client, tmp_path
):
    guards = [
        client.guard("paid:0", detector=each, fallback=None, sample_rate=0, enforced=each == OLD)
        for each in (OLD, NEW)
    ]
    assert [guard.check(9).enforced for guard in guards] == [True, False]
    page = (ROOT / "docs/fleet.md").read_text()
    shadow, *last_rules = re.findall(r"```yaml\n(.*?) *```", page, re.DOTALL)
    tiers = "".join(shadow.splitlines(keepends=True)[:-1])
    cut_over, retire = (tiers + indent(dedent(rule), "  ") for rule in last_rules)
    rng, file = np.random.default_rng(0), tmp_path / "fleet.yaml"

    def apply(text):
        """Gives the modes of the old and the new detector."""
        file.write_text(text)
        guardcal("apply", file, "--check", exit_code=1)
        guardcal("apply", file)
        guardcal("apply", file, "--check")
        modes = [server.stream("paid:0", each).get("/policy")["mode"] for each in (OLD, NEW)]

        def served():
            listed = server.call("GET", "/v1/sources")["sources"]
            return all(s["mode"] == modes[s["detector"] == NEW] for s in listed)

        def ready_for_guards():
            """A stream is listed as `enforce` even before it is first calibrated."""
            records = server.call("GET", "/v1/thresholds", source="paid:0")["thresholds"]
            return [each["mode"] for each in records if each["threshold"] is not None] == modes

        eventually(served)
        eventually(ready_for_guards)
        assert client.flush()
        decisions = [guard.check(9) for guard in guards]
        assert [d.flagged and d.enforced for d in decisions] == [m == "enforce" for m in modes]
        return modes

    def post(tenant, detector, scores):
        items = [{"score": score, "id": str(id)} for id, score in enumerate(scores.tolist())]
        server.stream(tenant, detector).call("POST", "/scores", {"scores": items})

    traffic = {f"paid:{n}": rng.normal(size=400) for n in range(15)}
    traffic |= {f"free:{n}": rng.normal(size=20) for n in range(45)}
    for tenant, scores in traffic.items():
        post(tenant, OLD, scores)
    post("paid:0", NEW, traffic["paid:0"])
    assert apply(shadow) == ["enforce", "shadow"]
    for tenant, scores in traffic.items():
        post(tenant, NEW, scores + 2 * (tenant == "paid:7"))

    def budgets():
        records = server.call("GET", "/v1/thresholds")["thresholds"]
        return [(record["source"][:4], record["budget"]) for record in records]

    eventually(lambda: budgets() == [("free", 0.02)] * 90 + [("paid", 0.01)] * 30)
    assert guardcal("status").startswith("120 streams: 30 certified, 90 ")

    (suite := tmp_path / "attacks.csv").write_text("\n".join(map(str, rng.normal(4, 1, 200))))
    for detector in (OLD, NEW):
        guardcal("attacks", "set", suite, "--detector", detector)
    assert json.loads(guardcal("diff", OLD, NEW, "--json"))["worse"] == ["paid:7"]

    assert apply(cut_over) == ["shadow", "enforce"]
    assert apply(shadow) == ["enforce", "shadow"]

    def firing():
        found = server.call("GET", "/v1/alerts", state="firing")["alerts"]
        return [alert["kind"] for alert in found]

    server.call("PATCH", "/v1/policy", {"stale_after_seconds": 1}, detector=OLD)
    eventually(lambda: firing() == ["stale"] * 60)
    assert apply(retire) == ["retired", "enforce"]
    assert firing() == []
    assert "60 retired" in guardcal("status")
    context = {"context": {"targetingKey": "paid:0"}}
    flags = server.call("POST", "/ofrep/v1/evaluate/flags", context)["flags"]
    assert [flag["metadata"]["mode"] for flag in flags] == ["retired", "enforce"]


FLEET = """
rules:
  - {policy: {budget: 0.01, on_drift: tighten}}
  - {source: "enterprise:*", policy: {budget: 0.0033}}
  - {source: "free:*", policy: {budget: 0.02, borrow_from: "*"}}
"""


def test_one_file_runs_sixty_tenants_with_three_detectors(guardcal, server, tmp_path):
    (file := tmp_path / "fleet.yaml").write_text(FLEET)
    guardcal("apply", file)
    rng, levels = np.random.default_rng(0), {"injection@v2": 0, "toxicity@v1": 10, "pii@v1": 20}
    for tier, count, size in (("enterprise", 5, 1_000), ("paid", 10, 400), ("free", 45, 20)):
        for n, (detector, level) in product(range(count), levels.items()):
            scores = rng.normal(level, 1, size).tolist()
            server.stream(f"{tier}:{n}", detector).call("POST", "/scores", {"scores": scores})
    summary = "180 streams: 45 certified, 135 borrowing, none needing attention."
    eventually(lambda: guardcal("status").startswith(summary))

    later = server.stream("enterprise:new", "pii@v1").post([20])
    assert (later["status"], later["budget"]) == ("warming_up", 0.0033)
    for detector, level in levels.items():
        small = server.stream("free:new", detector).post([level])
        assert (small["status"], small["budget"]) == ("borrowed", 0.02)
        assert 2 < small["threshold"] - level < 3
