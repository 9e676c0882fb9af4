import json
import time

import pytest

from guardcal.client import Stats, _worker
from tests.support.server import eventually


@pytest.fixture(autouse=True)
def only_when_asked(monkeypatch):
    monkeypatch.setattr(_worker, "POST_SECONDS", 600)
    monkeypatch.setattr(_worker, "FIRST_RETRY_SECONDS", 0.005)


def feed(client, count, **fields):
    for i in range(count):
        guard = client.guard(f"s{i}", fallback=0.5)
        guard.check(i, **fields)
        guard.check(-i, **fields)


def assert_each_stored_once(stand_in, client, count):
    assert client.stats() == Stats(queued=0, sent=2 * count, dropped=0)
    assert [stand_in.scores(f"s{i}") for i in range(count)] == [[i, -i] for i in range(count)]


def slowly(handler):
    time.sleep(0.02)
    handler.behave()


@pytest.mark.parametrize("strangers", [0, 10_001])
def test_a_thousand_sources_are_all_sent_at_close_in_two_requests(stand_in, connect, strangers):
    """With so many strangers the thresholds are fetched one by one, which takes 20 seconds."""
    for i in range(strangers):
        stand_in.serve(1, source=f"stranger-{i}")
    stand_in.fault = slowly
    client = connect(stand_in.url)
    feed(client, 1000)
    client.close(3)
    assert_each_stored_once(stand_in, client, 1000)
    assert len(stand_in.seen("POST")) == 2


def test_a_flush_stores_everything_before_it_waits_for_each_threshold(stand_in, connect):
    client = connect(stand_in.url)
    feed(client, 150)
    assert client.flush(30)
    posts = [("wait" in post.query, len(list(post.parts()))) for post in stand_in.seen("POST")]
    assert posts == [(False, 150), (True, 100), (True, 50)]
    assert_each_stored_once(stand_in, client, 150)


@pytest.mark.parametrize("status", [403, 404, 405])
def test_a_lost_reply_and_then_a_service_without_the_route_count_nothing_twice(
    stand_in, connect, status
):
    def store_and_hang_up(handler):
        if handler.command == "GET":
            return handler.behave()
        handler.store()
        handler.close_connection, stand_in.fault = True, as_released
        return None

    def as_released(handler):
        if handler.seen.path == "/v1/scores":
            return handler.answer(status)
        if b"applied_threshold" in handler.seen.body:
            return handler.answer(422, {"detail": "applied_threshold: is not a known field."})
        return handler.behave()

    stand_in.fault = store_and_hang_up
    client = connect(stand_in.url)
    feed(client, 5, group="u")
    assert client.flush(30)
    assert_each_stored_once(stand_in, client, 5)
    assert [post.path for post in stand_in.seen("POST")].count("/v1/scores") == 2


def test_requests_shrink_to_fit_a_proxy(stand_in, connect):
    stand_in.max_body = 2000
    client = connect(stand_in.url)
    feed(client, 100, group="u")
    assert client.flush(30)
    assert_each_stored_once(stand_in, client, 100)
    assert all(item["group"] == "u" for item in stand_in.items("s7"))
    assert len(stand_in.seen("POST")) < 50


def test_a_429_is_waited_out(stand_in, connect):
    def busy_once(handler):
        if handler.command == "GET":
            return handler.behave()
        stand_in.fault = None
        return handler.answer(429, Retry_After=1)

    stand_in.fault = busy_once
    client = connect(stand_in.url)
    feed(client, 5)
    assert client.flush(30)
    first, second, *_ = stand_in.seen("POST")
    assert second.at - first.at >= 0.99
    assert_each_stored_once(stand_in, client, 5)


def test_only_the_batches_that_met_a_problem_go_again(stand_in, connect):
    problems = {"s1": [{"status": 503}], "s2": [{"status": 429}], "s3": [{"status": 413}]}
    stand_in.refuse = lambda post: (problems.get(post.path.split("/")[3]) or [None]).pop()
    client = connect(stand_in.url)
    feed(client, 5)
    assert client.flush(30)
    assert_each_stored_once(stand_in, client, 5)
    again = json.loads(stand_in.seen("POST")[1].body)["batches"]
    assert sorted(batch["source"] for batch in again) == ["s1", "s2", "s3"]


@pytest.mark.parametrize("reply", [{}, [], {"batches": [{"accepted": 2}]}, {"batches": [1, {}]}])
def test_a_reply_that_is_not_a_receipt_for_each_batch_confirms_none(stand_in, connect, reply):
    stand_in.fault = lambda h: h.answer(200, reply) if h.command == "POST" else h.behave()
    client = connect(stand_in.url)
    feed(client, 2)
    assert not client.flush(30)
    assert client.stats().queued == 4
    stand_in.fault = None
    eventually(client.flush)
    assert_each_stored_once(stand_in, client, 2)
