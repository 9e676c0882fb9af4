import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from guardcal.client import _cache_file, _served
from guardcal.client._values import Name
from tests.client.stand_in import StandIn
from tests.support.server import eventually


def test_a_new_threshold_arrives_unasked_and_an_unchanged_one_costs_a_304(stand_in, connect):
    stand_in.serve(0.1)
    guard = connect(stand_in.url, refresh_seconds=0.02).guard("chat", fallback=1, sample_rate=0)
    eventually(lambda: len(stand_in.requests) > 4)
    assert [request.status for request in stand_in.requests[2:4]] == [304, 304]
    stand_in.serve(0.2, version=2)
    eventually(lambda: guard.check(0).threshold == 0.2)


def test_refreshes_are_spread_out_so_that_a_fleet_does_not_poll_in_step(stand_in, connect):
    client = connect(stand_in.url, refresh_seconds=1000)
    client.guard("chat", fallback=1)
    pauses = [client.flush() and client._worker._refresh_at - time.monotonic() for _ in range(30)]
    assert 700 < min(pauses) < 1000 < max(pauses) <= 1250


def test_age_grows_through_an_outage_and_a_304_resets_it(stand_in, connect):
    stand_in.serve(0.1)
    client = connect(stand_in.url)
    guard = client.guard("chat", fallback=1, sample_rate=0)
    assert client.flush()
    assert client.flush()
    stand_in.fault = lambda handler: handler.answer(502)
    time.sleep(0.1)
    assert not client.flush()
    assert guard.check(0).age_seconds >= 0.1
    stand_in.fault, back = None, time.monotonic()
    assert client.flush()
    assert stand_in.requests[-1].status == 304
    assert guard.check(0).age_seconds <= time.monotonic() - back


@pytest.mark.parametrize(("strangers", "requests"), [(0, 1), (500, 10)])
def test_guards_share_one_request_unless_the_list_is_mostly_other_peoples(
    stand_in, connect, strangers, requests
):
    for i in range(strangers):
        stand_in.serve(-1, source=f"stranger-{i}")
    for i in range(10):
        stand_in.serve(i, source=f"mine-{i}")
    client = connect(stand_in.url, refresh_seconds=60)
    guards = [client.guard(f"mine-{i}", fallback=None, sample_rate=0) for i in range(10)]
    assert all(client.flush() for _ in range(3))
    stand_in.requests.clear()
    assert client.flush()
    assert [request.status for request in stand_in.requests] == [304] * requests
    assert [guard.check(0).threshold for guard in guards] == list(range(10))


def test_a_stream_that_is_no_longer_listed_keeps_its_threshold(stand_in, connect):
    stand_in.serve(0.1)
    client = connect(stand_in.url)
    guard = client.guard("chat", fallback=1)
    assert client.flush()
    stand_in.records.clear()
    assert client.flush()
    assert guard.check(0).threshold == 0.1


@pytest.fixture
def cached(connect, tmp_path):
    """The file left by a process that was served a threshold."""
    with StandIn() as earlier:
        earlier.start().serve(0.10000000149011612, version=4)
        with connect(earlier.url, cache_dir=tmp_path / "new") as client:
            client.guard("chat", fallback=1)
    [path] = (tmp_path / "new").iterdir()
    return path


def test_a_process_that_starts_in_an_outage_has_the_last_threshold_and_its_age(
    cached, down, connect
):
    record = json.loads(cached.read_text())
    cached.write_text(json.dumps({**record, "confirmed_at": record["confirmed_at"] - 3600}))
    client = connect(down.url, cache_dir=cached.parent)
    decision = client.guard("chat", fallback=1).check(0.5)
    assert (decision.threshold, decision.status) == (0.10000000149011612, "certified")
    assert (decision.flagged, decision.version) == (True, 4)
    assert 3600 <= decision.age_seconds < 3700
    assert client.guard("Chat", fallback=1).check(0.5).status == "fallback"
    assert client.guard("chat", detector="../v2", fallback=1).check(0.5).status == "fallback"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda good: b"",
        lambda good: good[:40],
        lambda good: b"\xff\xfe\x00" * 9,
        lambda good: b"[]",
        lambda good: b"[" * 100_000,
        lambda good: good.replace(b"0.10000000149011612", b"NaN"),
        lambda good: good.replace(b"0.10000000149011612", b'"0.1"'),
        lambda good: good.replace(b"above", b"sideways"),
        lambda good: good.replace(b"chat", b"mail"),
    ],
)
def test_a_corrupt_cache_file_is_reported_ignored_and_replaced(
    cached, down, connect, warned, spoil
):
    cached.write_bytes(spoil(cached.read_bytes()))
    client = connect(down.url, cache_dir=cached.parent)
    assert client.guard("chat", fallback=1).check(0).status == "fallback"
    assert sum(cached.name in warning for warning in warned()) == 1
    down.start().serve(0.3)
    assert client.flush()
    assert json.loads(cached.read_text())["threshold"] == 0.3


def test_a_cache_that_cannot_be_written_costs_only_the_cache(stand_in, connect, tmp_path, warned):
    (tmp_path / "file").touch()
    stand_in.serve(0.1)
    client = connect(stand_in.url, cache_dir=tmp_path / "file" / "cache")
    guard = client.guard("chat", fallback=1)
    assert client.flush()
    assert client.flush()
    assert guard.check(0).threshold == 0.1
    assert sum("Cannot save" in warning for warning in warned()) == 1


def test_writers_that_share_a_cache_never_show_a_partial_file(tmp_path):
    name = Name("chat", "default")

    def save_then_load(version):
        _cache_file.save(tmp_path, name, _served.Served(version, "above", "certified", version))
        return _cache_file.load(tmp_path, name).served

    with ThreadPoolExecutor(4) as pool:
        assert all(s.threshold == s.version for s in pool.map(save_then_load, range(100)))
    assert len(list(tmp_path.iterdir())) == 1
