"""The client against `guardcal serve`. The outage that kills it is in tests/examples."""

import os
import signal
import time
from datetime import datetime

import numpy as np
import pytest

from guardcal.client import Stats, _outbox
from tests.support.server import eventually


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture
def key(keyed_server, source):
    return keyed_server.new_key(sources=[source])["key"]


def stored(stream):
    return sorted(row["score"] for row in stream.scores())


@pytest.mark.parametrize("posted_already", [False, True])
def test_after_a_flush_the_threshold_covers_every_score(
    keyed_server, source, key, connect, warned, posted_already
):
    client = connect(keyed_server.url, api_key=key)
    guard = client.guard(source, detector="org/é model@v2&x=+#", fallback=1000)
    assert client.flush(30)
    for count, score in enumerate(np.random.default_rng(0).permutation(500) + 1):
        guard.check(score)
        if count == 200:
            assert client.flush(30)
    if posted_already:
        eventually(lambda: client.stats().sent == 500)
    assert client.flush(30)
    stream = keyed_server.stream(source, "org/é model@v2&x=+#")
    assert stored(stream) == list(range(1, 501))
    record, decision = stream.get(), guard.check(497)
    assert (record["n"], record["threshold"]) == (500, 496)
    assert (decision.flagged, decision.threshold) == (True, 496)
    assert (decision.status, decision.version) == ("certified", record["version"])
    assert not warned()


def test_guards_of_one_client_each_get_their_own_threshold(keyed_server, source, key, connect):
    low = keyed_server.stream(source, "low")
    low.set_policy(flag="below")
    client = connect(keyed_server.url, api_key=key)
    guards = [
        client.guard(source, detector="high", fallback=None),
        client.guard(source, detector="low", fallback=None, flag="below"),
    ]
    for guard in guards:
        for score in np.random.default_rng(0).permutation(500) + 1:
            guard.check(score)
    assert client.flush(30)
    assert [guard.check(0).threshold for guard in guards] == [496, 5]
    assert [guard.check(0).flagged for guard in guards] == [False, True]


def test_no_group_or_wrong_clock_costs_a_score_its_place_or_its_time(
    keyed_server, source, key, connect, monkeypatch
):
    monkeypatch.setattr(_outbox, "FRESH_SECONDS", 0)
    now = time.time()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now + 86_400)
        client = connect(keyed_server.url, api_key=key)
    guard = client.guard(source, fallback=None)
    assert client.flush(30)
    groups = ["user-7", "x" * 201, "a\0b", "\ud800", "😀" * 200, " ", "a\nb", 7, ""]
    for score, group in enumerate(groups):
        guard.check(score, id=group, group=group, tags={group: group})
    assert client.flush(30)
    rows = keyed_server.stream(source).scores()
    assert sorted(row["score"] for row in rows) == list(range(len(groups)))
    assert len({row["group"] for row in rows}) == len(groups)
    for row in rows:
        assert now - 30 < datetime.fromisoformat(row["observed_at"]).timestamp() <= time.time()


@pytest.mark.parametrize(
    ("path", "wrong_key", "advice"),
    [
        ("", "not-a-real-key", "GUARDCAL_API_KEY"),
        ("", "", "GUARDCAL_API_KEY"),
        ("/v1", None, "GUARDCAL_URL"),
    ],
)
def test_a_wrong_key_or_url_is_logged_once_and_loses_nothing(
    keyed_server, source, key, connect, warned, path, wrong_key, advice
):
    used = key if wrong_key is None else wrong_key
    client = connect(keyed_server.url + path, api_key=used)
    guard = client.guard(source, fallback=0.5)
    for _ in range(3):
        assert guard.check(0.6).flagged
        assert not client.flush(30)
    assert client.stats() == Stats(queued=3, sent=0, dropped=0)
    [warning] = warned()
    assert advice in warning
    assert not used or used not in warning


def test_a_source_outside_the_key_is_named_and_the_others_carry_on(
    keyed_server, source, key, connect, warned
):
    client = connect(keyed_server.url, api_key=key)
    for name in ("someone-else", source):
        client.guard(name, fallback=None).check(1)
    assert not any(client.flush(30) for _ in range(3))
    assert stored(keyed_server.stream(source)) == [1]
    [warning] = warned()
    assert "someone-else" in warning


def test_a_batch_that_timed_out_on_a_frozen_service_is_counted_once(
    keyed_server, source, key, connect, warned
):
    client = connect(keyed_server.url, api_key=key, timeout=0.3, refresh_seconds=600)
    guard = client.guard(source, fallback=0.5)
    eventually(client.flush)
    os.kill(keyed_server.process.pid, signal.SIGSTOP)
    try:
        for score in range(100):
            guard.check(score)
        assert not client.flush(1)
    finally:
        os.kill(keyed_server.process.pid, signal.SIGCONT)
    eventually(client.flush)
    assert "timed out" in warned()[-1]
    assert stored(keyed_server.stream(source)) == list(range(100))
