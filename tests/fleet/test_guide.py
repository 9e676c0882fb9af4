"""The files and commands of docs/fleet.md, on sixty tenants."""

import json
import re
from textwrap import dedent, indent

import numpy as np
import pytest

from tests.support.needs import ROOT
from tests.support.server import eventually

OLD, NEW = "injection@v2", "injection@v3"


@pytest.fixture
def server(start_server, new_database):
    """Its own, since the guide's rules cover every source."""
    return start_server(new_database("sqlite"), admin_key="admin-key-for-tests")


def test_the_guide_sets_up_a_fleet_and_rolls_a_detector_out_and_back(guardcal, server, tmp_path):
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
        return [server.stream("paid:0", each).get("/policy")["mode"] for each in (OLD, NEW)]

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
    assert apply(retire) == ["retired", "enforce"]
