import numpy as np
import pytest

from guardcal.domain.monitors.stuck import KIND, RECOVERED_AFTER, SHORTEST_RUN, STUCK
from guardcal.domain.scores import Window
from tests.support.feeds import Watched, chunks, feed

HEALTHY = np.random.default_rng(0).random(1_000)


def turns(watch):
    return [(event.verb, event.began.seq) for event in watch.events]


def watched(*parts, **options):
    return Watched(STUCK).take(feed(np.concatenate(parts), **options))


@pytest.mark.parametrize("request_size", [1, 100])
def test_an_outage_is_dated_from_its_first_score_to_its_last(request_size):
    watch = watched(HEALTHY, np.zeros(400), HEALTHY, request_size=request_size)
    (raised, began), (cleared, ended) = turns(watch)
    assert (raised, began, cleared) == ("raised", 1_000, "cleared")
    assert 1_400 <= ended <= 1_400 + max(request_size, RECOVERED_AFTER)
    assert watch.events[0].facts["risk"] == 0


def test_a_run_of_50_is_an_outage_and_one_of_49_is_not():
    assert turns(watched(HEALTHY, np.zeros(SHORTEST_RUN - 1), HEALTHY)) == []
    assert KIND in watched(HEALTHY, np.zeros(SHORTEST_RUN)).decisions.open


def test_a_binary_detectors_zeros_are_no_outage_and_its_ones_are():
    binary = np.random.default_rng(0).random(50_000) < 0.001
    assert turns(watched(binary)) == []
    assert KIND in watched(binary, np.ones(100)).decisions.open


def test_a_stream_that_was_always_constant_is_not_stuck():
    assert turns(watched(np.zeros(5_000))) == []


@pytest.mark.parametrize(("users", "stuck"), [(1, False), (4, False), (5, True)])
def test_it_takes_five_groups_to_repeat_a_score(users, stuck):
    group = np.append(np.arange(1, 1_001), np.arange(400) % users + 1)
    assert (KIND in watched(HEALTHY, np.zeros(400), group=group).decisions.open) == stuck


def test_the_outcome_is_the_same_in_any_chunks_and_through_storage():
    scores = feed(np.concatenate((np.zeros(400), HEALTHY[:20])), first_seq=1_001)
    whole, watch = (Watched(STUCK, window=Window.of(feed(HEALTHY))) for _ in range(2))
    for chunk in chunks(scores, 7):
        watch.take(chunk).through_storage()
    assert turns(watch) == turns(whole.take(scores)) != []
