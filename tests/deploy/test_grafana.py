"""Every query of the Grafana dashboard, on a real Prometheus that scrapes a real server."""

import json
import math
import re

import numpy as np
import pytest

from tests.support.incidents import blind, traffic
from tests.support.monitoring import prometheus
from tests.support.needs import ROOT
from tests.support.pagers import Slack
from tests.support.panels import RemotePanel, correlated
from tests.support.server import Server, eventually

TEXT = (ROOT / "deploy" / "grafana-dashboard.json").read_text()
DASHBOARD = json.loads(TEXT)
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
VARIABLES = {each["name"]: each for each in DASHBOARD["templating"]["list"]}
CHOSEN = {"source": "chat", "detector": VARIABLES["detector"]["allValue"], "__rate_interval": "1m"}


def filled_in(expression):
    return re.sub(r"\$(\w+)", lambda variable: CHOSEN[variable[1]], expression)


@pytest.fixture(scope="module")
def fleet(new_database):
    """A stream with a level, a panel, and a stream that is blind and another that is warming up."""
    rng = np.random.default_rng(0)
    with (
        Slack() as slack,
        Server(new_database("sqlite"), channels=json.dumps([slack.channel])) as server,
    ):
        stream, panel = server.stream("chat", "v2"), RemotePanel(server, "chat", {"a": 1, "b": 1})
        stream.set_policy(budget=0.05, levels={"block": 0.01})
        stream.post_in(1_000, traffic(4_000))
        for _ in range(2):
            panel.post(correlated(rng, 1_000, 2))
        panel.post(correlated(rng, 30, 2) + 4, label="attack")
        blind(server.stream("other"))
        server.stream("new").post([0.1])
        yield server, stream, panel


@pytest.fixture(scope="module")
def query(fleet, tmp_path_factory):
    server, *_ = fleet
    with prometheus(tmp_path_factory.mktemp("prometheus"), server) as run:
        # A rate needs two scrapes, and one of requests needs the scrapes themselves.
        eventually(lambda: run("rate(guardcal_http_request_duration_seconds_count[1m]) > 0"), 80)
        yield lambda expression: eventually(lambda: run(filled_in(expression)), 30)


def shown(query, title):
    """What a panel draws, by the name in its legend."""
    values = {}
    for target in PANELS[title]["targets"]:
        for series in query(target["expr"]):
            legend = target.get("legendFormat", "{}").replace("{{", "{").replace("}}", "}")
            name = legend.format(series["metric"].get("source"), **series["metric"])
            assert name not in values, f"two series are called {name}"
            values[name] = float(series["value"][1])
    return values


@pytest.mark.parametrize("title", PANELS)
def test_every_query_finds_series_that_its_legend_tells_apart(query, title):
    assert any(map(math.isfinite, shown(query, title).values()))


def test_the_figures_are_the_services_own(fleet, query):
    _, stream, panel = fleet
    record, measured = stream.get(), stream.get("/interval")["measured_fpr"]
    assert shown(query, "Threshold") == {"v2": record["threshold"]}
    rates = shown(query, "Measured false-positive rate")
    assert (rates["v2"], rates["v2 budget"]) == (measured["count"] / measured["total"], 0.05)
    assert rates["panel:chat budget"] == 0.02
    block = record["levels"]["block"]["threshold"]
    assert shown(query, "Threshold of each level") == {"v2 block": block}
    members = {f"panel:chat {name}": at for name, at in panel.record()["thresholds"].items()}
    assert shown(query, "Threshold of each member") == members
    counts = ("Streams", "Critical alerts", "Warning alerts", "Not certified")
    assert [shown(query, title)["None"] for title in counts] == [4, 1, 0, 1]
    assert list(shown(query, "Open alerts")) == ["other"]


def test_every_variable_is_defined_and_finds_its_values(fleet, query):
    def values(name):
        metric, label = re.fullmatch(
            r"label_values\((.*), (\w+)\)", VARIABLES[name]["query"]
        ).groups()
        return {series["metric"][label] for series in query(metric)}

    assert {name: values(name) for name in VARIABLES if name != "datasource"} == {
        "source": {"chat", "other", "new"},
        "detector": {"v2", "panel:chat"},
        "public_url": {fleet[0].url},
    }
    assert set(re.findall(r"\$\{?([a-z]\w+)", TEXT)) == set(VARIABLES)
