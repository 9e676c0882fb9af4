import json
import math
import struct
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import numpy as np
from scipy import stats

from tests.support.problems import refused
from tests.support.simulate import benign


def ago(**span):
    return (datetime.now(UTC) - timedelta(**span)).isoformat()


def test_every_field_comes_back_as_it_was_sent(stream):
    text = "'; DROP TABLE scores; --\t\\N\n\"😀%s"
    sent = {"score": 0.2, "id": text, "group": text, "tags": {text: text}, "label": "attack"}
    at = datetime.now(UTC).replace(microsecond=123456) - timedelta(minutes=1)
    local = (at + timedelta(hours=5, minutes=30)).isoformat().replace("+00:00", "+05:30")
    stream.post([sent | {"observed_at": local}])
    (stored,) = stream.scores()
    assert {field: stored[field] for field in sent} == sent
    assert datetime.fromisoformat(stored["observed_at"]) == at


def test_any_finite_float_is_stored_bit_for_bit(stream):
    drawn = np.frombuffer(np.random.default_rng(6).bytes(8 * 2000), np.float64)
    scores = sorted(drawn[np.isfinite(drawn)].tolist())
    stream.post(scores)
    stored = sorted(item["score"] for item in stream.scores())
    assert [struct.pack("d", s) for s in stored] == [struct.pack("d", s) for s in scores]


def test_negative_zero_is_zero_on_both_databases(stream):
    assert math.copysign(1, stream.post([-0.0] * 149)["threshold"]) == 1
    assert math.copysign(1, stream.scores()[0]["score"]) == 1


def test_the_same_75_ids_twice_count_once(stream):
    body = {"scores": [{"score": i / 100, "id": f"r{i}"} for i in range(75)]}
    assert stream.call("POST", "/scores", body) == {"accepted": 75, "duplicates": 0, "late": 0}
    again = stream.call("POST", "/scores", body, wait=True)
    assert (again["accepted"], again["duplicates"], again["threshold"]["n"]) == (0, 75, 75)


def test_an_id_repeated_in_one_request_keeps_its_first_score(stream):
    body = {"scores": [{"score": 1, "id": "a"}, {"score": 2, "id": "a"}, 3, {"score": 3}]}
    assert stream.call("POST", "/scores", body) == {"accepted": 3, "duplicates": 1, "late": 0}
    assert sorted(item["score"] for item in stream.scores()) == [1, 3, 3]


def test_an_idempotency_key_replays_its_receipt_quoted_or_bare(stream):
    def post(key, scores):
        headers = {"Idempotency-Key": key}
        return stream.request("POST", "/scores", json={"scores": scores}, headers=headers)

    first, again = post("k1", [1, 2]), post('"k1"', [1, 2])
    assert first.json() == again.json() == {"accepted": 2, "duplicates": 0, "late": 0}
    assert "different body" in refused(post("k1", [1, 3]))
    assert len(stream.scores()) == 2


def test_a_stream_in_memory_takes_and_refuses_what_a_new_one_does(keyed_server, source):
    """Plain posts to it skip the router."""
    path, key = f"/v1/sources/{source}/scores", keyed_server.new_key()["key"]
    keyed_server.stream(source).post([0.5])
    with keyed_server.client(key) as guardrail:
        assert "scores[0]" in refused(guardrail.post(path, json={"scores": [True]}))
        refused(guardrail.post(path, json={"scores": [1], "label": "attack"}), 403)
        for _ in range(2):
            reply = guardrail.post(path, json={"scores": [1]}, headers={"Idempotency-Key": "k"})
            assert reply.json() == {"accepted": 1, "duplicates": 0, "late": 0}
    with keyed_server.client(keyed_server.new_key(["read"])["key"]) as reader:
        refused(reader.post(path, json={"scores": [1]}), 403)
    assert len(keyed_server.stream(source).scores()) == 2


def test_concurrent_requests_and_their_retries_each_count_once(stream):
    def post(i):
        body, headers = {"scores": [i, i + 0.5]}, {"Idempotency-Key": f"k{i}"}
        return stream.request("POST", "/scores", json=body, headers=headers).status_code

    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(post, [i // 3 for i in range(120)])) == {200}
    stored = stream.scores()
    assert sorted(item["score"] for item in stored) == [i / 2 for i in range(80)]
    assert [item["seq"] for item in stored] == list(range(1, 81))


def test_a_request_is_ordered_by_time(stream):
    stream.post([{"score": m, "observed_at": ago(minutes=m)} for m in (2, 30, 1, 7)])
    assert [item["score"] for item in stream.scores()] == [30, 7, 2, 1]


def test_an_export_sorted_by_score_is_shuffled_the_same_way_everywhere(shared_server, source):
    scores = np.sort(benign(np.random.default_rng(7), 6000))
    orders = []
    for engine in ("sqlite", "postgres"):
        stream = shared_server(engine).stream(source)
        assert stream.post(scores)["alerts"] == []
        orders.append([item["score"] for item in stream.scores()])
    assert orders[0] == orders[1]
    assert abs(stats.spearmanr(orders[0], scores).statistic) < 0.05


def test_backfill_fills_only_spare_room_and_raises_nothing(stream):
    rng = np.random.default_rng(8)
    stream.set_policy(window_size=1000)
    live = benign(rng, 900)
    stream.post(live)
    record = stream.post(benign(rng, 3000, shift=4), observed_at=ago(days=20))
    assert (record["n"], record["alerts"]) == (1000, [])
    window = stream.scores(window=True)
    assert sorted(item["score"] for item in window if not item["late"]) == sorted(live)
    assert len(stream.scores()) == 3900
    stream.post(benign(rng, 100))
    assert not any(item["late"] for item in stream.scores(window=True))


def test_scores_older_than_max_age_are_stored_but_certify_nothing(stream):
    record = stream.post(range(500), observed_at=ago(days=31))
    assert (record["status"], record["n"], len(stream.scores())) == ("warming_up", 0, 500)


def test_each_score_is_stamped_against_the_threshold_then_served(stream):
    stream.post(range(1, 501))
    stream.post([496, 496.5])
    stamps = {item["score"]: item["flagged"] for item in stream.scores()}
    assert (stamps[500], stamps[496], stamps[496.5]) == (None, False, True)
    assert [item["score"] for item in stream.scores(flagged=True)] == [496.5]


def test_the_largest_request_allowed_is_stored_whole(stream):
    body = json.dumps({"scores": np.random.default_rng(9).random(100_000).tolist()})
    reply = stream.request(
        "POST", "/scores", content=body, headers={"Content-Type": "application/json; charset=utf-8"}
    )
    assert reply.json() == {"accepted": 100_000, "duplicates": 0, "late": 0}


def test_a_removed_score_no_longer_makes_others_late(server, stream, source):
    stream.post([0.1], observed_at=ago(days=2))
    stream.post([{"score": 0.2, "id": "undated"}])
    server.call("POST", "/v1/scores/remove", {"source": source, "ids": ["undated"]})
    stream.post([0.3], observed_at=ago(days=1))
    stream.post([0.4], observed_at=ago(days=3))
    assert [item["late"] for item in stream.scores()] == [False, False, True]
