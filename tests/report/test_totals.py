"""The hourly totals equal a count of the scores, whatever happens between and during steps."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest

from guardcal.domain.access import ADMIN
from guardcal.domain.analysis.totals import ALL_TIME, TimeRange, start_of_hour, sum_of
from guardcal.domain.batch import Batch, Details
from guardcal.domain.stream_limits import StreamLimits
from guardcal.domain.times import to_micros
from guardcal.storage import totals
from guardcal.storage.scores import rows, sums
from guardcal.workflows.add_up import add_up, add_up_due
from guardcal.workflows.ingest import ingest
from guardcal.workflows.review import review
from tests.support.clocked import Clocked
from tests.support.incidents import traffic
from tests.support.load import sql
from tests.support.simulate import START


@pytest.fixture
def stream(database, monkeypatch):
    monkeypatch.setattr(sums, "STEP", 70)
    stream = Clocked(database, "a")
    stream.post(traffic(200))
    return stream


def store(stream, n, seed):
    """Over the last three hours, so that some are late. A tenth are attacks."""
    rng = np.random.default_rng(seed)
    times = to_micros(stream.now) - rng.integers(0, 3 * 3_600_000_000, n)
    details = [Details(f"{seed}-{i}", f"g{i % 5}", None) for i in range(n)]
    scores, attack = traffic(n, shift=1, seed=seed), rng.random(n) < 0.1
    batch = Batch(stream.name, scores, times, attack, details, b"1", applied=0.003)
    ingest(stream.database, [batch], lambda: stream.now, StreamLimits(10))


def catch_up(stream):
    return list(add_up(stream.database, stream.id, stream.now))


def kept(stream, during=ALL_TIME):
    with stream.database.read() as connection:
        return totals.hours_within(connection, stream.id, during)


def assert_exact(stream):
    catch_up(stream)
    with stream.database.read() as connection:
        scores = rows.page(connection, stream.id, after=0, limit=10**6)
    scores, hours = [s for s in scores if s.label == "benign"], kept(stream)
    assert hours.keys() == {start_of_hour(s.observed_at) for s in scores}
    for hour, found in hours.items():
        own = [s for s in scores if start_of_hour(s.observed_at) == hour]
        live = [s for s in own if not s.late]
        reported = [s.score for s in live if s.id]
        assert found.counts == (
            len(own),
            sum(s.flagged is not None for s in live),
            sum(s.flagged is True for s in live),
            len(reported),
            sum(score > 0.003 for score in reported),
            sum(score < 0.003 for score in reported),
        )
        assert found.histogram.counts.sum() == len(own)
        assert found.histogram.quantile(1) == pytest.approx(max(s.score for s in own), rel=0.008)


def test_removal_and_review_reach_counted_and_uncounted_scores(stream):
    store(stream, 300, 1)
    assert_exact(stream)
    store(stream, 300, 2)
    stream.remove(group="g1")
    stream.remove(ids=["1-0", "2-0"])
    labels = {f"{s}-{i}": ("attack", "benign")[i % 2] for s in (1, 2) for i in range(200)}
    review(stream.database, stream.name, labels, ADMIN, stream.now)
    assert_exact(stream)
    stream.remove(until=START - timedelta(hours=1))
    assert_exact(stream)


def test_a_removal_during_a_count_is_not_lost(stream, monkeypatch):
    catch_up(stream)
    store(stream, 60, 1)
    read_versions = totals.versions_after

    def remove_meanwhile(*arguments):
        monkeypatch.setattr(totals, "versions_after", read_versions)
        stream.remove(group="g2")
        return read_versions(*arguments)

    monkeypatch.setattr(totals, "versions_after", remove_meanwhile)
    assert_exact(stream)


def test_replicas_that_count_at_once_count_each_score_once(stream):
    store(stream, 1_000, 1)
    with ThreadPoolExecutor(4) as pool:
        work = [pool.submit(catch_up, stream) for _ in range(3)]
        work.append(pool.submit(stream.remove, group="g3"))
    for each in work:
        each.result()
    assert_exact(stream)


def test_an_idle_stream_costs_no_step_and_a_trickle_waits(stream):
    def steps(**later):
        return len(list(add_up_due(stream.database, stream.now + timedelta(**later))))

    assert (steps(), steps(hours=1), steps(days=30)) == (0, 3, 0)
    store(stream, 5, 1)
    assert (steps(minutes=61), steps(hours=2)) == (0, 1)


def test_an_hour_is_cut_exactly_until_it_is_pruned_and_then_goes_by_its_start(stream, database_url):
    stream.wait(minutes=30)
    stream.post(traffic(50, seed=1))
    catch_up(stream)
    cut = START + timedelta(minutes=20)

    def halves():
        ranges = (TimeRange(until=cut), TimeRange(since=cut))
        return [sum_of(kept(stream, during).values()).scores for during in ranges]

    assert halves() == [200, 50]
    sql(database_url, "DELETE FROM scores WHERE seq <= 100")
    assert halves() == [250, 0]
