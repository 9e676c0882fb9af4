"""What keeps recalibration moving beside a flood of posts."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from guardcal.domain.access import Caller
from guardcal.domain.batch import NO_TIME, Batch
from guardcal.domain.names import StreamName
from guardcal.domain.stream_limits import StreamLimits
from guardcal.runtime import rota, switching, writer
from guardcal.runtime.rota import Rota
from guardcal.runtime.writer import MAX_SCORES_PER_COMMIT, Writer

FLOOD, OTHER = (Caller(name, ("write",), (f"{name}*",), i) for i, name in enumerate("ab"))
PATIENCE = 60


def batch(source, n):
    times = np.full(n, NO_TIME)
    return Batch(StreamName(source), np.zeros(n), times, np.zeros(n, bool), None, b"1")


def test_tenants_take_turns_and_none_is_left_out():
    found = iter([{"a": [1, 2, 3], "b": [4], "c": [5, 6]}])
    turns = Rota(lambda: next(found, {}))
    assert list(iter(turns.take, None)) == [3, 4, 6, 2, 5, 1]


def test_a_new_look_adds_other_tenants_but_lets_a_queue_finish(monkeypatch):
    monkeypatch.setattr(rota, "LOOK_SECONDS", 0)
    found = iter([{"a": [1, 2, 3]}, {"a": [3], "b": [4]}])
    turns = Rota(lambda: next(found, {}))
    assert list(iter(turns.take, None)) == [3, 2, 4, 1]


def test_a_backlog_is_taken_up_before_the_next_look_is_due(monkeypatch):
    monkeypatch.setattr(rota, "LOOK_SECONDS", 3_600)
    turns = Rota(lambda: {"a": [1]})
    assert [turns.take(), turns.take()] == [1, None]
    turns.note_backlog()
    assert [turns.take(), turns.take()] == [1, None]


def test_threads_take_each_stream_once_and_the_tenant_is_behind_until_few_are_left():
    found = iter([{"a": list(range(1_000)), "b": [1_000, 1_001]}])
    turns = Rota(lambda: next(found, {}))
    first = turns.take()
    assert (turns.is_behind("a"), turns.is_behind("b")) == (True, False)
    with ThreadPoolExecutor(4) as pool:
        taken = pool.map(lambda _: list(iter(turns.take, None)), range(4))
    assert sorted([first, *(each for own in taken for each in own)]) == list(range(1_002))
    assert not turns.is_behind("a")


def flooded(database, *, behind):
    """A writer, and the futures of two commits' worth that one key has queued for one stream."""
    writing = Writer(
        database, limits=StreamLimits(100), max_pending=10**6, is_behind=lambda caller: behind
    )
    return writing, *(writing.submit(batch("a", MAX_SCORES_PER_COMMIT), FLOOD) for _ in range(2))


def test_a_bulk_sender_rests_while_others_write_but_not_through_a_shutdown(database, monkeypatch):
    monkeypatch.setattr(writer, "REST_RATIO", 10**9)
    monkeypatch.setattr(writer, "LONGEST_HOLD_SECONDS", 3_600)
    writing, first, second = flooded(database, behind=True)
    with ThreadPoolExecutor(1) as pool, closing(writing):
        pool.submit(writing.run)
        first.result(PATIENCE)
        for _ in range(3):
            writing.submit(batch("b", 1), OTHER).result(PATIENCE)
        assert not second.done()
    assert second.result(0).receipt.accepted == MAX_SCORES_PER_COMMIT


@pytest.mark.parametrize(
    ("behind", "ratio", "longest"),
    [(False, 10**9, 3_600), (True, 1, 3_600), (True, 10**9, 0.5)],
    ids=["not behind", "the rest ends", "the post has waited long enough"],
)
def test_a_bulk_senders_post_is_written(database, monkeypatch, behind, ratio, longest):
    monkeypatch.setattr(writer, "REST_RATIO", ratio)
    monkeypatch.setattr(writer, "LONGEST_HOLD_SECONDS", longest)
    writing, _, second = flooded(database, behind=behind)
    with ThreadPoolExecutor(1) as pool, closing(writing):
        pool.submit(writing.run)
        assert second.result(PATIENCE).receipt.accepted == MAX_SCORES_PER_COMMIT


def test_threads_switch_often_until_the_last_who_asked_is_done():
    usual = sys.getswitchinterval()
    with pytest.raises(ZeroDivisionError), switching.switching_often():  # noqa: PT012
        with switching.switching_often():
            pass
        assert sys.getswitchinterval() == pytest.approx(switching.SHORT_SECONDS)
        raise ZeroDivisionError
    assert sys.getswitchinterval() == usual > switching.SHORT_SECONDS
