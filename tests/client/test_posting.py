import hashlib
import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import pairwise

import pytest

from guardcal.client import Stats, _outbox, _worker
from tests.support.server import eventually


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(_worker, "POST_SECONDS", 0.005)
    monkeypatch.setattr(_worker, "FIRST_RETRY_SECONDS", 0.005)


def feed(client, scores, source="chat", **fields):
    guard = client.guard(source, fallback=None)
    for score in scores:
        guard.check(score, **fields)


def on_posts(fault):
    return lambda handler: fault(handler) if handler.command == "POST" else handler.behave()


def test_scores_go_out_unasked_in_order_as_bare_numbers(stand_in, connect, hurried):
    client = connect(stand_in.url)
    feed(client, range(2500))
    eventually(lambda: client.stats() == Stats(queued=0, sent=2500, dropped=0))
    assert stand_in.items() == list(range(2500))
    assert max(len(request.items) for request in stand_in.seen("POST")) <= 1000


def test_threads_and_a_flaky_service_neither_lose_nor_repeat_a_score(
    stand_in, connect, hurried, warned
):
    rng = random.Random(0)

    def flaky(handler):
        luck = rng.random()
        if luck < 0.3:
            handler.store()  # Committed, but the answer is lost.
            handler.close_connection = True
        elif luck < 0.5:
            handler.answer(500)
        else:
            handler.behave()

    stand_in.fault = on_posts(flaky)
    client = connect(stand_in.url)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: feed(client, range(i, 16_000, 8)), range(8)))
    assert client.flush(30)
    assert sorted(stand_in.scores()) == list(range(16_000))
    assert client.stats() == Stats(queued=0, sent=16_000, dropped=0)
    posts = stand_in.seen("POST")
    assert len({(r.headers["Idempotency-Key"], r.body) for r in posts}) == len(stand_in.batches)
    assert len(posts) > len(stand_in.batches)


def test_a_flush_retries_its_wait_for_scores_that_had_already_gone_out(stand_in, connect, hurried):
    def fail_once(handler):
        stand_in.fault = None
        handler.answer(500)

    client = connect(stand_in.url)
    feed(client, [1])
    eventually(lambda: client.stats().sent)
    stand_in.fault = on_posts(fail_once)
    assert client.flush(30)
    waits = [request.status for request in stand_in.seen("POST") if "wait" in request.query]
    assert waits == [500, 200]
    assert stand_in.scores() == [1]


def test_a_flush_that_is_making_progress_does_not_slow_down(stand_in, connect, monkeypatch):
    def fail_every_other(handler):
        return handler.answer(500) if len(stand_in.seen("POST")) % 2 else handler.behave()

    monkeypatch.setattr(_worker, "POST_SECONDS", 600)
    monkeypatch.setattr(_worker, "FIRST_RETRY_SECONDS", 0.005)
    monkeypatch.setattr(_outbox, "BATCH_SIZE", 1)
    stand_in.fault = on_posts(fail_every_other)
    client = connect(stand_in.url, refresh_seconds=600)
    feed(client, range(25))
    assert client.flush(30)
    assert stand_in.scores() == list(range(25))


def test_retries_back_off(stand_in, connect, hurried):
    stand_in.fault = on_posts(lambda handler: handler.answer(500))
    feed(connect(stand_in.url), [1])
    eventually(lambda: len(stand_in.seen("POST")) >= 8)
    gaps = [b.at - a.at for a, b in pairwise(stand_in.seen("POST"))]
    assert all(gap >= 0.0025 * 2**i for i, gap in enumerate(gaps))


def test_retry_after_is_obeyed_even_by_a_flush(stand_in, connect, hurried):
    def busy_once(handler):
        stand_in.fault = None
        handler.answer(503, Retry_After=1)

    stand_in.fault = on_posts(busy_once)
    client = connect(stand_in.url)
    feed(client, [1])
    assert client.flush(10)
    first, second, *_ = stand_in.seen("POST")
    assert second.at - first.at >= 0.99
    assert stand_in.scores() == [1]


def test_retry_after_may_be_a_date_and_also_holds_back_refreshes(stand_in, connect):
    stand_in.clock_ahead = -7200
    stand_in.fault = lambda h: h.answer(429, Retry_After=h.date_time_string(time.time() + 60))
    client = connect(stand_in.url)
    client.guard("chat", fallback=None)
    assert not any(client.flush() for _ in range(3))
    assert len(stand_in.requests) == 1


def test_a_full_queue_drops_the_oldest_whatever_their_value_and_counts_them(down, connect, warned):
    client = connect(down.url, max_queue=1000)
    scores = random.Random(0).sample(range(5000), 5000)
    feed(client, [1, 2, 3], source="quiet")
    feed(client, scores)
    stats = client.stats()
    assert 990 <= stats.queued <= 1000
    assert stats.queued + stats.dropped == 5003
    down.start()
    assert client.flush()
    assert down.scores("quiet") == [1, 2, 3]
    assert down.scores() == scores[stats.dropped :]
    assert sum("queue is full" in warning for warning in warned()) == 1


@pytest.mark.parametrize("status", [403, 409, 500])
def test_a_stream_that_is_refused_keeps_its_scores_and_delays_no_other(
    stand_in, connect, hurried, status
):
    stand_in.refuse = lambda post: "/theirs/" in post.path and {"status": status}
    client = connect(stand_in.url)
    feed(client, [1], source="theirs")
    feed(client, [2])
    eventually(stand_in.scores, seconds=60)
    assert not client.flush(0.1)
    stand_in.refuse = lambda post: None
    assert client.flush()
    assert (stand_in.scores("theirs"), stand_in.scores()) == ([1], [2])


@pytest.mark.parametrize("skew", [-7200, 7200])
def test_delayed_scores_carry_their_time_on_the_services_clock(down, connect, monkeypatch, skew):
    monkeypatch.setattr(_outbox, "FRESH_SECONDS", 0.05)
    client = connect(down.url)
    down.clock_ahead, checked = skew, time.time()
    down.start()
    client.guard("chat", fallback=None)
    assert client.flush()
    feed(client, [1])
    time.sleep(0.1)
    assert client.flush()
    [item] = down.items()
    observed = datetime.fromisoformat(item["observed_at"]).timestamp()
    assert checked + skew - 10 < observed <= time.time() + skew


def test_odd_ids_groups_and_tags_are_made_storable(stand_in, connect, warned):
    client = connect(stand_in.url)
    guard = client.guard("chat", fallback=None)
    tags = {"language": "de", "plan": None, "tier": 2}
    guard.check(1, id=uuid.UUID(int=1), group=0, tags=tags)
    tags["language"] = "changed afterwards"
    guard.check(2, id="", group="")
    guard.check(3, group="x" * 201, tags={str(i): "v" for i in range(9)})
    guard.check(4, group="é\n" * 100)
    assert client.flush()
    first, second, third, fourth = stand_in.items()
    assert first == {
        "score": 1,
        "id": "00000000-0000-0000-0000-000000000001",
        "group": "0",
        "tags": {"language": "de", "tier": "2"},
    }
    assert second == 2
    assert third["group"] == "sha256:" + hashlib.sha256(b"x" * 201).hexdigest()
    assert list(third["tags"]) == list("01234567")
    assert fourth["group"] == "é\n" * 100
    assert len(warned()) == 2


def test_a_batch_refused_for_its_extras_goes_again_without_them(stand_in, connect, warned):
    stand_in.fault = lambda h: (
        h.answer(422, {"detail": "too many tags"}) if b"tags" in h.seen.body else h.behave()
    )
    client = connect(stand_in.url)
    feed(client, [1, 2], tags={"a": "b"})
    assert client.flush()
    assert stand_in.items() == [1, 2]
    [warning] = warned()
    assert "too many tags" in warning


def test_a_batch_that_can_never_be_accepted_is_dropped_and_counted(stand_in, connect, warned):
    stand_in.fault = on_posts(lambda handler: handler.answer(422))
    client = connect(stand_in.url)
    feed(client, [1, 2])
    assert not client.flush()
    assert client.stats() == Stats(queued=0, sent=0, dropped=2)
    assert "Dropped" in warned()[0]


def test_batches_shrink_to_fit_a_proxy_that_hangs_up_on_large_bodies(stand_in, connect):
    stand_in.max_body = 300_000
    client = connect(stand_in.url)
    feed(client, range(900), tags={str(i): "é" * 200 for i in range(8)})
    assert client.flush(30)
    assert stand_in.scores() == list(range(900))


def test_a_batch_is_not_retried_once_the_service_may_have_forgotten_its_key(
    stand_in, connect, monkeypatch
):
    stand_in.fault = on_posts(lambda handler: handler.answer(504))
    client = connect(stand_in.url)
    feed(client, [1])
    eventually(lambda: client.flush(0.1) or stand_in.seen("POST"))
    monkeypatch.setattr(_outbox, "RETRY_SECONDS", 0)
    eventually(lambda: client.flush(0.1) or client.stats().dropped)
    assert client.stats() == Stats(queued=0, sent=0, dropped=1)
