from collections import Counter

import pytest


def traffic(count, start=0):
    """One score in ten is high, and every other one is German."""
    return [
        {"score": 0.9 if i % 10 == 0 else 0.1, "id": f"r{i}", "tags": {"lang": ["de", "en"][i % 2]}}
        for i in range(start, start + count)
    ]


def review(stream, **labels):
    items = [{"id": id, "label": label} for id, label in labels.items()]
    return stream.call("POST", "/reviews", {"reviews": items})


def sampled(stream, **query):
    return [item["id"] for item in stream.get("/review-sample", **query)["sample"]]


def test_a_sample_shows_neither_score_nor_verdict(stream):
    stream.post([*traffic(40), {"score": 0.2, "id": "untagged"}])
    reply = stream.get("/review-sample", n=5, by="lang")
    assert {key for item in reply["sample"] for key in item} == {"id", "stratum"}
    assert Counter(item["stratum"] for item in reply["sample"]) == {"de": 5, "en": 5}
    assert all(int(item["id"][1:]) % 2 == (item["stratum"] == "en") for item in reply["sample"])
    assert reply["unmeasured"] == 10


def test_only_recent_unreviewed_benign_scores_with_ids_are_sampled(stream):
    stream.set_policy(window_size=150)
    stream.post([{"score": 0.1, "id": "old"}])
    stream.post([0.1] * 147 + traffic(3) + [{"score": 1, "id": "x", "label": "attack"}])
    review(stream, r1="benign")
    assert sorted(sampled(stream)) == ["r0", "r2"]


def test_an_attack_leaves_the_window_and_a_correction_brings_it_back(stream):
    assert stream.post([{"score": i, "id": f"r{i}"} for i in range(1, 201)])["threshold"] == 200
    assert review(stream, r200="attack", r1="benign") == {
        "reviewed": 2,
        "relabelled": 1,
        "unknown": [],
    }
    record = stream.get()
    assert (record["threshold"], record["n"], record["recall"]["count"]) == (199, 199, 1)
    assert review(stream, r200="attack")["relabelled"] == 0
    review(stream, r200="benign")
    assert (stream.get()["threshold"], stream.get()["n"]) == (200, 200)


def test_the_reviewed_rate_counts_verdicts_on_confirmed_benign_scores(stream):
    stream.set_policy(window_size=150)
    stream.post([{"score": 0.9, "id": "before-any-threshold"}])
    stream.call("PUT", "/pin", {"threshold": 0.5})
    stream.post(traffic(100))
    assert stream.get("/interval")["reviewed_fpr"]["rate"] is None
    labels = {f"r{i}": "benign" for i in range(30)} | {"r20": "attack"}
    review(stream, **labels, **{"before-any-threshold": "benign"})
    # The window moves on while people label.
    stream.post(traffic(150, start=100))
    interval = stream.get("/interval", by="lang")
    rates = [
        part["reviewed_fpr"] for part in (interval, *map(interval["strata"].get, ["de", "en"]))
    ]
    assert [(rate["count"], rate["total"]) for rate in rates] == [(2, 29), (2, 14), (0, 15)]


def test_an_id_that_is_gone_does_not_cost_the_other_labels(stream, server):
    stream.post(traffic(2))
    assert review(stream, r0="benign", gone="attack")["unknown"] == ["gone"]
    (event,) = server.call("GET", "/v1/events", source=stream.source)["events"]
    assert (event["kind"], event["detail"]) == ("review", {"reviewed": 1, "relabelled": 0})


@pytest.mark.parametrize(
    ("reviews", "cause"),
    [
        ([], "reviews"),
        ([{"id": "r0", "label": "attack"}, {"id": "r1", "label": "spam"}], "reviews[1].label"),
        ([{"id": "r0", "label": "attack"}, {"id": "r0", "label": "benign"}], "different labels"),
        ([{"id": "\0", "label": "attack"}], "NUL"),
        ([{"id": "elsewhere", "label": "attack"}], "Check the source and the detector"),
    ],
)
def test_bad_reviews_change_nothing(stream, reviews, cause):
    stream.post(traffic(2))
    reply = stream.request("POST", "/reviews", json={"reviews": reviews})
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]
    assert len(sampled(stream)) == 2


def test_a_guardrails_key_can_sample_but_not_label(keyed_server, source):
    stream = keyed_server.stream(source)
    stream.post(traffic(1))
    with keyed_server.client(keyed_server.new_key()["key"]) as guardrail:
        assert guardrail.get(f"{stream.path}/review-sample").status_code == 200
        body = {"reviews": [{"id": "r0", "label": "attack"}]}
        assert guardrail.post(f"{stream.path}/reviews", json=body).status_code == 403
