"""Levels and panels in the Python and the TypeScript client, each against a real server."""

import random

import pytest

from tests.client.scenarios.test_both_clients import SCORES, counts

FALLBACK = {"a/b@v1": 250, "low": None}
REQUESTS = [
    dict(zip(FALLBACK, scores, strict=True))
    for scores in zip(SCORES, random.Random(1).sample(SCORES, 500), strict=True)
]


@pytest.fixture
def define(keyed_server, source):
    """Defines the panel that is named as `source` is."""

    def put(detectors=FALLBACK, **fields):
        body = {"detectors": dict.fromkeys(detectors, 1), "budget": 0.02, **fields}
        keyed_server.call("PUT", f"/v1/panels/{source}", body)

    return put


def record_of(server, source, panel):
    return server.call("GET", f"/v1/sources/{source}/panels/{panel}/threshold")


@pytest.mark.parametrize(("flag", "sign"), [("above", 1), ("below", -1)])
def test_a_decision_names_the_passed_level_with_the_smallest_budget(
    start, keyed_server, source, flag, sign
):
    stream = keyed_server.stream(source)
    stream.set_policy(flag=flag, levels={"block": 0.01, "log": 0.1, "ban": 0.0005})
    levels = stream.post([sign * score for score in SCORES])["levels"]
    assert [levels[name]["threshold"] for name in ("log", "block", "ban")] == [
        sign * 462,
        sign * 499,
        None,
    ]
    client = start()
    guard = client.guard(source, fallback=None, flag=flag, sample_rate=0)
    assert client.flush()
    decisions = guard(*(sign * score for score in (462, 463, 497, 499, 500)))
    assert [(d.flagged, d.level) for d in decisions] == [
        (False, None),
        (False, "log"),
        (True, "log"),
        (True, "log"),
        (True, "block"),
    ]


@pytest.mark.parametrize("sources", [1, 3])
def test_a_panel_goes_from_its_fallback_to_the_services_thresholds_despite_a_lost_reply(
    start, keyed_server, proxy, source, define, sources
):
    define()
    lose = iter([lambda handler: proxy.relay(handler, answer=False)])
    proxy.fault = lambda h: (next(lose, proxy.relay) if h.command == "POST" else proxy.relay)(h)
    client, names = start(), [f"{source}-{i}" for i in range(sources)]
    panels = [client.panel(name, source, fallback=FALLBACK) for name in names]
    for panel in panels:
        first = panel(*REQUESTS)[0]
        assert (first.status, first.thresholds) == ("fallback", FALLBACK)
    assert client.flush()
    assert client.stats() == counts(500 * sources)
    for name, panel in zip(names, panels, strict=True):
        record = record_of(keyed_server, name, source)
        assert (record["n"], record["status"]) == (500, "certified")
        cuts = record["thresholds"]
        at, over = panel(cuts, cuts | {"low": cuts["low"] + 0.5})
        assert (at.flagged, at.by, over.flagged, over.by) == (False, [], True, ["low"])
        assert (at.thresholds, at.status, at.version) == (cuts, "certified", record["version"])


def test_a_member_whose_low_scores_are_risky_is_compared_on_that_side(
    start, keyed_server, source, define
):
    define()
    keyed_server.stream(source, "low").set_policy(flag="below")
    client = start()
    panel = client.panel(source, source, fallback=None, flag={"low": "below"})
    panel(*REQUESTS)
    assert client.flush()
    decisions = panel({"a/b@v1": 501, "low": 0}, {"a/b@v1": 0, "low": 501})
    assert [(d.status, d.by) for d in decisions] == [
        ("certified", ["a/b@v1", "low"]),
        ("certified", []),
    ]
    assert client.warnings() == []


def test_requests_wait_whole_for_a_panel_that_is_missing_or_has_other_members(
    start, keyed_server, source, define
):
    client = start()
    panel = client.panel(source, source, fallback=FALLBACK)
    for wrong, why in [({"low": 1}, "'a/b@v1' is missing"), (REQUESTS[0] | {"c": 1}, "'c' is unk")]:
        with pytest.raises(ValueError, match=why):
            panel(wrong)
    panel(*REQUESTS[:5], group="u")
    for sent, next_members in enumerate((["a/b@v1", "other"], FALLBACK), 1):
        client.guard(source, fallback=None)(1)
        assert not client.flush()
        assert client.stats() == counts(sent, queued=5)
        define(next_members)
    assert client.flush()
    assert record_of(keyed_server, source, source)["n"] == 5
    assert "stay queued" in client.warnings()[0]
