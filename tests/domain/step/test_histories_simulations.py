"""What holds through random histories of shifts, floods, censoring, outages and interventions."""

import pytest

from tests.support.histories import ACTS, History, restarted, served


@pytest.mark.parametrize("seed", range(6))
def test_a_restart_of_the_process_changes_nothing_and_a_rebuild_nothing_served(seed):
    history = History(seed, streams=2)
    for _ in range(12):
        history.streams[1] = restarted(history.streams[1])
        history.act()
        running, other = history.streams
        assert other.state == running.state
        rebuilt = restarted(running, sums=None)
        assert rebuilt.step(running.now) == running.record
        assert rebuilt.state.decisions == running.state.decisions
        assert rebuilt.published.summary == running.published.summary


@pytest.mark.parametrize("seed", range(16))
def test_removing_scores_equals_never_having_sent_them(seed):
    """A censored feed is left out: which scores it holds depends on what was really served."""
    history, acts = History(seed, streams=2), {k: v for k, v in ACTS.items() if k != "censored"}
    for _ in range(10):
        history.act(doomed=history.rng.choice([0, 0, 0.01, 1]), acts=acts)
    history.remove_doomed()
    assert served(history.streams[0]) == served(history.streams[1])


@pytest.mark.parametrize("seed", range(6))
def test_removing_an_attack_changes_only_recall(seed):
    history = History(seed)
    history.act(doomed=0.5, acts={"attacks": 1})
    for _ in range(8):
        history.act()
    (stream,) = history.streams
    before, total = stream.state, stream.record.recall and stream.record.recall.total
    record = stream.remove(history.doomed)
    assert (stream.state.journal, stream.state.sums) == (before.journal, before.sums)
    assert (record.threshold, record.n) == (
        before.published.record.threshold,
        before.published.record.n,
    )
    assert record.recall.total == total - len(history.doomed)


@pytest.mark.parametrize("seed", range(8))
def test_erasing_a_few_scores_never_ends_the_hold_on_a_censored_feed(seed):
    history = History(seed)
    for _ in range(2):
        history.act(doomed=0.01, acts={"censored": 1})
    (stream,) = history.streams
    assert stream.record.reason == "censored_feed"
    assert stream.remove(history.doomed).reason == "censored_feed"
