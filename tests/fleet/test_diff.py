import re

import numpy as np
import pytest

from tests.support.problems import refused
from tests.support.tenants import ask

DIFF = "/v1/diff"
COUNTS = ("pairs", "only_old", "only_new", "both")


@pytest.fixture
def detectors(source):
    return {"old": f"{source}@1", "new": f"{source}@2"}


@pytest.fixture
def post_both(server, detectors):
    """The same requests under each detector. Gives the two streams."""

    def post(source, old, new, label="benign", groups=None):
        streams = [server.stream(source, detector) for detector in detectors.values()]
        for stream, scores in zip(streams, (old, new), strict=True):
            items = [{"score": float(s), "id": f"{label}{i}"} for i, s in enumerate(scores)]
            for item, group in zip(items, groups or (), strict=False):
                item["group"] = group
            stream.post(items, label=label)
        return streams

    return post


def counts_of(old, new):
    return [len(old), sum(old & ~new), sum(new & ~old), sum(old & new)]


def test_the_counts_are_of_shared_ids_at_each_served_threshold(
    server, source, detectors, post_both
):
    rng = np.random.default_rng(0)
    a, attacks = rng.normal(size=600), rng.normal(2, size=(2, 50))
    b = -a[:500] + rng.normal(0, 0.5, 500)
    server.stream(source, detectors["new"]).set_policy(flag="below")
    post_both(source, attacks[0], -attacks[1], "attack")
    old, new = post_both(source, a, b)
    new.post(rng.normal(size=20))
    old.call("PUT", "/pin", {"threshold": a[7]})
    cut = new.get()["threshold"]
    (found,) = server.call("GET", DIFF, **detectors)["sources"]
    assert [found[c] for c in COUNTS] == counts_of(a[:500] > a[7], b < cut)
    assert [found["recall"][c] for c in COUNTS] == counts_of(attacks[0] > a[7], -attacks[1] < cut)
    assert found["low"] < found["difference"] < found["high"]


def test_the_verdict_names_the_sources_that_get_worse(
    guardcal, server, source, detectors, post_both
):
    scores = np.linspace(0, 1, 500)
    for name, new in {"fine": scores, "deaf": scores * 3, "loud": scores}.items():
        _, stream = post_both(f"{source}:{name}", scores, new)
    stream.call("PUT", "/pin", {"threshold": 0.9})
    post_both(f"{source}:small", scores, scores[:10])
    server.stream(f"{source}:behind", detectors["old"]).post(scores)
    suite = np.linspace(0.5, 2.5, 100).tolist()
    ids = list(map(str, range(100)))
    server.call("PUT", "/v1/attacks", {"scores": suite, "ids": ids}, detector=detectors["old"])
    backwards = {"scores": suite[::-1], "ids": ids[::-1]}
    server.call("PUT", "/v1/attacks", backwards, detector=detectors["new"])

    reply = server.call("GET", DIFF, **detectors)
    assert (reply["verdict"], reply["worse"]) == ("worse", [f"{source}:deaf", f"{source}:loud"])
    assert [(s["change"], s["recall"]["change"]) for s in reply["sources"]] == [
        ("inconclusive", "lower"),
        ("inconclusive", "inconclusive"),
        ("higher", "inconclusive"),
    ]
    assert [reply["sources"][1]["recall"][count] for count in COUNTS] == [100, 0, 0, 75]
    assert [s["source"] for s in reply["not_compared"]] == [f"{source}:behind", f"{source}:small"]
    output = guardcal("diff", *detectors.values())
    assert re.search(rf"{source}:deaf +500 .* 75% to 0%, lower +worse", output)
    assert f"{detectors['new']} serves no threshold yet: {source}:small." in output
    assert output.endswith(reply["statement"] + "\n")

    back = {"old": detectors["new"], "new": detectors["old"]}
    assert server.call("GET", DIFF, **back, source=f"{source}:de*")["verdict"] == "better"
    key = server.new_key(["read"], [f"{source}:fine"])["key"]
    own = ask(server, key, "GET", DIFF, **detectors, source="*")
    assert set(re.findall(rf"{source}:(\w+)", own.text)) == {"fine"}
    assert own.json()["verdict"] == "inconclusive"
    refused(ask(server, key, "GET", DIFF, **detectors, source=f"{source}:deaf"), 404)


def test_one_users_many_messages_are_not_many_pieces_of_evidence(
    server, source, detectors, post_both
):
    old, new = np.zeros(300), np.r_[np.ones(40), np.zeros(260)]
    for name, groups in {"one": ["u"] * 40, "many": [f"u{i}" for i in range(40)]}.items():
        for stream in post_both(f"{source}:{name}", old, new, groups=groups):
            stream.call("PUT", "/pin", {"threshold": 0.5})
    reply = server.call("GET", DIFF, **detectors)
    assert reply["worse"] == [f"{source}:many"]
    assert "Recall is unknown on 2 sources" in reply["statement"]
