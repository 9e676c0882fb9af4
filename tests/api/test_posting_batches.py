"""POST /v1/scores: many streams in one request."""

import json
import math

import pytest

from tests.support.problems import refused
from tests.support.server import eventually

JSON = {"Content-Type": "application/json"}


def post(http, *batches):
    # Not httpx's own encoder, which refuses NaN.
    return http.post("/v1/scores", content=json.dumps({"batches": batches}), headers=JSON)


def answers(http, *batches):
    return post(http, *batches).raise_for_status().json()["batches"]


def receipt(accepted, duplicates=0, **more):
    return {"accepted": accepted, "duplicates": duplicates, "late": 0, **more}


def test_each_batch_joins_its_own_stream_and_is_calibrated(server, source):
    item = {"score": 0.5, "id": "r1", "group": "u1", "tags": {"language": "de"}}
    assert answers(
        server.http,
        {"source": source, "scores": [item, 0.25]},
        {"source": source, "detector": "v2", "scores": [item], "label": "attack"},
        {"source": source, "scores": [item, 0.75]},
    ) == [receipt(2), receipt(1), receipt(1, 1)]
    first, second = server.stream(source), server.stream(source, "v2")
    assert sorted(row["score"] for row in first.scores()) == [0.25, 0.5, 0.75]
    (attack,) = second.scores()
    assert attack.items() >= (item | {"label": "attack"}).items()
    eventually(lambda: first.request("GET", "/threshold").json().get("n") == 3)


@pytest.mark.parametrize(
    ("bad", "detail"),
    [
        ({"source": "a b", "scores": [1]}, "source: must be 1-128"),
        ({"scores": [1]}, "source: is required"),
        ({"source": "a", "scores": [1, "x"]}, "scores[1]: must be a finite number"),
        ({"source": "a", "scores": [1, math.nan]}, "scores[1]: must be a finite number"),
        ({"source": "a", "scores": [1], "detecter": "v2"}, "detecter: is not a known field"),
        ({"source": "a", "scores": [1], "idempotency_key": ""}, "1-200 printable"),
        ({"source": "a", "scores": [{"score": 1, "id": math.nan}]}, "scores[0].id: "),
        ([0.5], "must be an object"),
    ],
)
def test_a_refused_batch_says_why_and_does_not_stop_the_rest(server, source, bad, detail):
    good = {"source": source, "scores": [0.5]}
    first, problem, last = answers(server.http, good, bad, good)
    assert first == last == receipt(1)
    assert problem["status"] == 422
    assert detail in problem["detail"]


@pytest.mark.parametrize(
    ("body", "status", "detail"),
    [
        ("{", 422, "body: is not valid JSON"),
        ("{}", 422, "batches: is required"),
        ('{"batches": []}', 422, "at least 1 item"),
        ('{"batches": [1], "label": "attack"}', 422, "label: is not a known field"),
        (json.dumps({"batches": [{}] * 10_001}), 413, "the limit is 10,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_request_that_is_not_a_list_of_batches_is_refused_whole(server, body, status, detail):
    assert detail in refused(server.http.post("/v1/scores", content=body, headers=JSON), status)


def test_the_limit_on_scores_covers_the_whole_request(server, stream):
    half = {"source": stream.source, "scores": [0] * 50_001}
    assert "100,000 scores" in refused(post(server.http, half, half), 413)
    assert stream.request("GET", "/scores").status_code == 404


def test_a_key_counts_a_batch_once_on_either_route(server, stream):
    body = {"scores": [0.5, {"score": 0.25, "group": "u1"}], "applied_threshold": None}
    batch = {"source": stream.source, "idempotency_key": "k1", **body}
    sent = server.call("POST", "/v1/scores", {"batches": [batch, batch, batch | {"scores": [1]}]})
    first, again, other = sent["batches"]
    assert (first, again, other["status"]) == (receipt(2), receipt(2, replayed=True), 422)
    alone = stream.request("POST", "/scores", json=body, headers={"Idempotency-Key": "k1"})
    assert alone.headers["Idempotent-Replayed"] == "true"
    assert len(stream.scores()) == 2


def test_a_key_posts_only_what_it_could_post_to_each_stream(keyed_server, source):
    with keyed_server.client(keyed_server.new_key(["write"], [source])["key"]) as http:
        own, other, attack = answers(
            http,
            {"source": source, "scores": [0.5]},
            {"source": f"{source}-other", "scores": [0.5]},
            {"source": source, "scores": [0.5], "label": "attack"},
        )
    assert (own, other["status"], attack["status"]) == (receipt(1), 403, 403)
    assert len(keyed_server.stream(source).scores()) == 1
