"""More budgets on one stream's window."""

import numpy as np
import pytest
from scipy.stats import quantile_test

from tests.support.simulate import benign

LEVELS = {"block": 0.001, "log": 0.1}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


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
