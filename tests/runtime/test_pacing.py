"""When new scores are taken in. Each case looks twice a second, as the loop does."""

from collections import Counter, defaultdict

import pytest

from guardcal.runtime.pacing import Pacing
from guardcal.storage import states
from guardcal.storage.states import DueStream
from tests.support.clocked import Clocked


def steps(sent_by, seconds, tenants=(None,), pause=5):
    """For each stream, the times of its steps. `sent_by(time)` is each one's count of scores."""
    pacing, cursors, times = Pacing(pause), [0] * len(tenants), defaultdict(list)
    for now in (tick / 2 for tick in range(2 * seconds + 1)):
        last = int(sent_by(now))
        due = [DueStream(i, t, last, cursors[i], False) for i, t in enumerate(tenants)]
        for stream in pacing.ripe([s for s in due if s.cursor < last], now):
            cursors[stream.id] = last
            times[stream.id].append(now)
    return times


@pytest.mark.parametrize(
    ("sent_by", "expected"),
    [
        (lambda now: 3, [5]),
        (lambda now: 50, [0]),
        (lambda now: now + 1, [45, 91]),
        (lambda now: min(now, 20), [25]),
        (lambda now: 2 * now, [25, 50, 75, 100]),
    ],
    ids=["a few", "many", "a trickle", "a trickle that ends", "a faster trickle"],
)
def test_scores_wait_until_there_are_enough_or_they_pause_or_they_are_old(sent_by, expected):
    assert steps(sent_by, 100)[0] == expected


def test_nothing_waits_when_publishing_does_not():
    assert steps(lambda now: now + 1, 3, pause=0)[0] == [0, 1, 2, 3]


def test_a_tenant_with_many_streams_is_stepped_less_often_and_slows_no_other():
    times = steps(lambda now: 100 * (now + 1), 46, ["fleet"] * 1_000 + ["other"])
    assert len(times.pop(1_000)) == 93
    firsts = Counter(int(each[0]) for each in times.values())
    assert firsts.total() == 1_000
    assert (min(firsts), max(firsts)) == (15, 45)
    assert max(firsts.values()) < 50


def test_the_scores_that_earn_a_threshold_are_urgent_and_the_rest_are_not(database, monkeypatch):
    stream = Clocked(database, "a")
    stream.post(range(147))

    def urgent_after_one_more():
        with monkeypatch.context() as patch:
            patch.setattr(stream, "wait", lambda: None)
            stream.post([0.5])
        with database.read() as connection:
            (due,) = states.due(connection, stream.now)
        assert Pacing(5).ripe([due], 0) == ([due] if due.urgent else [])
        return due.urgent

    assert [urgent_after_one_more() for _ in range(2)] == [False, True]
    assert stream.wait().status == "certified"
    assert not urgent_after_one_more()
