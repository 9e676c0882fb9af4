"""More budgets on one stream's window."""

import numpy as np
import pytest
from scipy.stats import quantile_test

from tests.support.simulate import benign

LEVELS = {"block": 0.001, "log": 0.1}


@pytest.fixture
def levelled(stream, rng):
    stream.set_policy(levels=LEVELS)
    stream.post(benign(rng, 4_000))
    return stream


def pin(stream, level, **body):
    return stream.request("PUT", "/pin", json=body, params={"level": level} if level else {})


@pytest.mark.parametrize("flag", ["above", "below"])
def test_each_level_equals_scipys_bound_on_its_exported_window(stream, rng, flag):
    sign = 1 if flag == "above" else -1
    stream.set_policy(levels=LEVELS, flag=flag, window_size=3_500)
    stream.post(sign * benign(rng, 4_000))
    for name, level in stream.get()["levels"].items():
        risks = [sign * row["score"] for row in stream.scores(window=True, level=name)]
        bound = quantile_test(risks, p=1 - LEVELS[name], alternative="less").confidence_interval()
        assert (level["status"], level["n"]) == ("certified", 3_500)
        assert level["threshold"] == sign * bound.high


def test_a_small_budget_warms_up_while_the_others_serve(stream, rng):
    stream.set_policy(levels=LEVELS)
    stream.post(benign(rng, 1_000))
    record = stream.get()
    block = record["levels"]["block"]
    assert (record["status"], record["levels"]["log"]["status"]) == ("certified", "certified")
    assert (block["status"], block["threshold"], block["scores_needed"]) == (
        "warming_up",
        None,
        1_995,
    )
    assert "block (warming up)" in record["statement"]


def test_levels_are_measured_and_reach_metrics_and_openfeature(server, levelled, rng):
    served, scores = levelled.get()["levels"], benign(rng, 1_000)
    levelled.post(scores)
    for name, rate in levelled.get("/interval")["levels"].items():
        assert (rate["count"], rate["total"]) == ((scores > served[name]["threshold"]).sum(), 1_000)
    block = levelled.get()["levels"]["block"]["threshold"]
    labels = f'{{detector="default",level="block",source="{levelled.source}"}}'
    assert f"guardcal_level_threshold{labels} {block!r}" in server.http.get("/metrics").text
    context = {"context": {"targetingKey": levelled.source}}
    flag = server.call("POST", "/ofrep/v1/evaluate/flags/default", context)
    assert flag["metadata"]["levels.block.threshold"] == block


def test_a_pinned_level_that_breaks_its_budget_alerts_and_says_how_to_end_it(server, levelled, rng):
    before = levelled.get()
    too_strict = str(before["threshold"] * 1.001)
    server.cli("pin", levelled.source, "--level", "block", "--threshold", too_strict)
    levelled.post_in(500, benign(rng, 2_000))
    (alert,) = levelled.alerts()
    assert (alert["kind"], alert["facts"]["level"]) == ("budget_breach", "block")
    assert f"guardcal pin {levelled.source} --clear --level=block" in alert["summary"]
    assert levelled.get()["status"] == "certified"
    rolled_back = pin(levelled, "block", version=before["version"]).json()["levels"]["block"]
    assert rolled_back["threshold"] == before["levels"]["block"]["threshold"]
    assert (
        levelled.call("DELETE", "/pin", level="block")["levels"]["block"]["status"] == "certified"
    )


def test_a_smaller_budget_never_has_a_stricter_threshold(levelled):
    main = levelled.get()["threshold"]
    assert pin(levelled, "block", threshold=main / 2).status_code == 409
    assert pin(levelled, "log", threshold=main * 2).status_code == 409
    block = pin(levelled, None, threshold=0.9).json()["levels"]["block"]
    assert (block["threshold"], block["kept_in_order"]) == (0.9, True)
    assert pin(levelled, "block", threshold=0.95).status_code == 200
    assert pin(levelled, None, threshold=0.99).status_code == 409


@pytest.mark.parametrize(
    ("outer", "inner", "status"), [("block", "hold", "pinned"), ("log", "note", "certified")]
)
def test_a_pin_is_served_and_the_level_between_makes_way(server, levelled, outer, inner, status):
    levelled.set_policy(levels=LEVELS | {"hold": 0.005, "note": 0.05})
    before = levelled.get()
    between = (before["threshold"] + before["levels"][inner]["threshold"]) / 2
    said = server.cli("pin", levelled.source, "--level", outer, "--threshold", str(between)).stdout
    levels = levelled.get()["levels"]
    assert (levels[outer]["status"], levels[outer]["threshold"]) == ("pinned", between)
    assert (levels[inner]["status"], levels[inner]["threshold"]) == (status, between)
    assert f"Level {inner} serves a neighbour's threshold" in said
    assert ("pin_over_budget" in said) == (outer == "block")


def test_a_breach_names_every_level_that_is_over_its_budget(levelled, rng):
    levelled.set_policy(levels={"note": 0.05, "log": 0.06})
    pin(levelled, "note", threshold=float(np.quantile(benign(rng, 4_000), 0.7)))
    levelled.post_in(500, benign(rng, 1_000))
    (alert,) = levelled.alerts()
    assert "also over budget: level log" in alert["summary"]
    assert "--clear --level=note" in alert["summary"]


def test_a_level_that_can_flag_nothing_says_so(stream, rng):
    stream.set_policy(levels=LEVELS)
    stream.post(np.minimum(rng.random(4_000) * 1.005, 1))
    record = stream.get()
    assert [record["levels"][name]["warnings"] for name in LEVELS] == [["saturated"], []]
    assert record["warnings"] == ["partly_saturated"]
    assert "No score between 0 and 1 can pass level block." in record["statement"]


def test_a_hold_covers_every_level(levelled):
    before = levelled.get()["levels"]
    levelled.post(np.zeros(400))
    for name, level in levelled.get()["levels"].items():
        assert (level["status"], level["threshold"]) == ("held", before[name]["threshold"])


@pytest.mark.parametrize(
    ("levels", "status", "said"),
    [
        ({"block": 0.0001}, 422, "level block"),
        ({"block": 5}, 422, "levels.block"),
        ({"no spaces": 0.1}, 422, "1-64"),
        (dict.fromkeys("abcde", 0.1), 422, "4"),
        ({}, 409, "has a pin on level block"),
    ],
)
def test_bad_levels_are_refused(stream, levels, status, said):
    stream.set_policy(levels=LEVELS)
    assert pin(stream, "block", threshold=0.9).status_code == 200
    assert pin(stream, "blok", threshold=0.9).status_code == 404
    reply = stream.request("PATCH", "/policy", json={"levels": levels})
    assert reply.status_code == status
    assert said in reply.json()["detail"]
