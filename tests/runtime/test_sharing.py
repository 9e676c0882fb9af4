"""The parts that keep tenants apart, without a server."""

import random
from datetime import timedelta
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from guardcal.domain.access import ADMIN, Caller, Selection
from guardcal.domain.batch import NO_TIME, Batch
from guardcal.domain.errors import OverShareError, UnavailableError
from guardcal.domain.names import StreamName
from guardcal.domain.stream_limits import StreamLimits
from guardcal.runtime import clock, name_index
from guardcal.runtime.calibrator import Calibrator
from guardcal.runtime.name_index import NameIndex
from guardcal.runtime.rooms import Room
from guardcal.runtime.settings import Settings
from guardcal.runtime.thresholds import ThresholdCache
from guardcal.runtime.windows import WindowCache
from guardcal.runtime.worker_signal import WorkerSignal
from guardcal.runtime.writer import Writer
from guardcal.storage import streams
from tests.support.load import sql

MIB = 2**20


def tenant(number):
    return Caller("tenant", ("write",), (f"{number}:*",), number)


def fill(room, caller):
    for count in range(10_000):
        try:
            room.claim(caller, 1)
        except UnavailableError:
            return count
    raise AssertionError("the room never filled")


def test_each_key_leaves_room_for_the_next_and_any_number_leave_the_operators():
    room = Room(1_200, "Full")
    taken = [fill(room, tenant(number)) for number in range(50)]
    assert taken[:3] == [1_200, 300, 75]
    assert sum(taken) <= 1_600
    assert fill(room, ADMIN) == 300


def test_only_a_key_that_holds_something_is_told_that_it_is_over_its_share():
    room = Room(100, "Full")
    with room.claim(tenant(1), 500):
        with pytest.raises(OverShareError):
            room.claim(tenant(1), 1)
        with pytest.raises(UnavailableError) as refusal:
            room.claim(tenant(2), 1)
        assert refusal.type is UnavailableError
    assert fill(room, tenant(2)) == 100


def test_large_and_small_windows_cannot_push_each_other_out_of_half_the_cache():
    cache, small, large = WindowCache(20 * MIB), range(100), range(100, 110)
    for stream_id in small[:10]:
        cache.put(stream_id, SimpleNamespace(nbytes=MIB))
    cache.put(999, SimpleNamespace(nbytes=50 * MIB))
    for stream_id in large:
        cache.put(stream_id, SimpleNamespace(nbytes=4 * MIB))
    assert list(filter(cache.get, [*small, *large, 999])) == [*small[:10], *large[-2:]]
    for stream_id in small:
        cache.put(stream_id, SimpleNamespace(nbytes=MIB))
    assert list(filter(cache.get, [*small, *large])) == [*small[-12:], *large[-2:]]


def test_the_index_finds_what_a_pass_over_every_name_would():
    rng = random.Random(1)

    def word(letters):
        return "".join(rng.choices(letters, k=rng.randint(1, 4)))

    names = {StreamName(word("Aaz:"), rng.choice("xy")) for _ in range(300)}
    index, found = NameIndex(names), 0
    for _ in range(300):
        patterns = tuple(word("Aaz:**") for _ in range(rng.randint(1, 3)))
        source, detector = rng.choice([None, word("az:**")]), rng.choice([None, "x"])
        selection = Selection(patterns, source, detector)
        expected = sorted(filter(selection.covers, names))
        assert index.covered(selection) == expected
        found += bool(expected)
    assert found > 100


@pytest.mark.parametrize(("pattern", "most"), [("mine:*", 2), ("*:chat", 10_002)])
def test_a_scoped_key_does_not_pass_over_others_streams_at_each_listing(monkeypatch, pattern, most):
    mine = [StreamName("mine:chat", detector) for detector in "ab"]
    index = NameIndex([*mine, *(StreamName(f"other:{n}") for n in range(10_000))])
    looked_at, matches = [], name_index.matches
    monkeypatch.setattr(name_index, "matches", lambda *a: looked_at.append(a) or matches(*a))
    for _ in range(3):
        assert index.covered(Selection((pattern,))) == mine
    assert len(looked_at) == most


def test_a_tenants_one_stream_is_not_recalibrated_behind_anothers_many(database):
    thresholds, earlier = ThresholdCache(database, WorkerSignal()), clock.now() - timedelta(hours=1)
    names = {StreamName(f"1:{n}"): tenant(1) for n in range(40)} | {StreamName("2:a"): tenant(2)}
    with database.write() as connection:
        for name, caller in names.items():
            streams.ensure(connection, name, earlier, StreamLimits(100), caller)
    steps = Calibrator(database, thresholds, Settings()).work(heavy=False)
    list(islice(steps, 2))
    assert thresholds.get(StreamName("2:a"))
    list(steps)
    assert thresholds.entries().keys() == names.keys()


def test_streams_that_no_tenant_created_take_turns_by_who_posts_to_them(database):
    thresholds = ThresholdCache(database, WorkerSignal())
    calibrator = Calibrator(database, thresholds, Settings())
    writer = Writer(
        database, limits=StreamLimits(100), max_pending=100, note_sender=calibrator.note_sender
    )
    names = {StreamName(f"1:{n}"): tenant(1) for n in range(60)} | {StreamName("2:a"): tenant(2)}
    for name, caller in names.items():
        with database.write() as connection:
            streams.ensure(connection, name, clock.now(), StreamLimits(100), ADMIN)
        one = Batch(name, np.zeros(1), np.full(1, NO_TIME), np.zeros(1, bool), None, b"1")
        writer.submit(one, caller)
    writer.close()
    writer.run()
    list(islice(calibrator.work(heavy=False), 2))
    assert thresholds.get(StreamName("2:a"))
    assert [calibrator.is_behind(tenant(n)) for n in (1, 2)] == [True, False]


def test_a_panels_backlog_is_heavy_by_the_scores_of_all_its_members(database, database_url):
    with database.write() as connection:
        for source in ("plain", "panel"):
            streams.ensure(connection, StreamName(source), clock.now(), StreamLimits(100))
    sql(database_url, "UPDATE streams SET last_seq = 20000")
    sql(database_url, """UPDATE streams SET members = '["a", "b", "c"]' WHERE source = 'panel'""")
    calibrator = Calibrator(database, ThresholdCache(database, WorkerSignal()), Settings())
    with database.read() as connection:
        names = streams.names(connection, Selection())
    for heavy, source in ((False, "plain"), (True, "panel")):
        (due,) = calibrator._due_by_tenant(heavy).values()
        assert [names[stream_id].source for stream_id in due] == [source]
