"""Pruning a panel's old requests."""

from datetime import timedelta

import numpy as np

from guardcal.domain.access import ADMIN
from guardcal.domain.batch import NO_TIME, Batch
from guardcal.domain.panels import MemberScores, PanelDefinition
from guardcal.domain.stream_limits import StreamLimits
from guardcal.runtime.settings import Settings
from guardcal.workflows.add_up import add_up
from guardcal.workflows.fleet import set_panel
from guardcal.workflows.ingest import ingest
from guardcal.workflows.prune import prune
from tests.support.clocked import Clocked
from tests.support.load import sql
from tests.support.panels import correlated
from tests.support.simulate import START


def test_old_requests_go_and_what_thresholds_and_baselines_need_stays(database, database_url):
    set_panel(database, PanelDefinition("p", {"a": 1, "b": 1}), ADMIN, START)
    panel = Clocked(database, "s", "panel:p", window_size=1_000, max_age_seconds=None)
    rng, settings = np.random.default_rng(0), Settings()

    def post(rows):
        columns = np.zeros(len(rows)), np.full(len(rows), NO_TIME), np.zeros(len(rows), bool)
        batch = Batch(panel.name, *columns, None, b"digest", members=MemberScores(("a", "b"), rows))
        ingest(database, [batch], lambda: panel.now, StreamLimits(9))
        return panel.wait()

    before = [post(correlated(rng, 3_000, 2)) for _ in range(6)][-1]
    list(add_up(database, panel.id, panel.now))
    list(prune(database, settings.retention, settings.tuning, panel.now + timedelta(days=100)))
    kept = {seq for (seq,) in sql(database_url, "SELECT seq FROM scores")}
    assert {1, *range(17_001, 18_001)} <= kept
    assert len(kept) < 18_000
    panel.warm = None
    assert panel.wait().thresholds == before.thresholds
    assert "median_drift" in post(correlated(rng, 500, 2) + np.array([2, 0])).alerts
