"""A panel through the step, on ordinary days and bad ones."""

import numpy as np
import pytest

from guardcal.text.advice import summary
from tests.support.panels import SimulatedPanel, correlated, flagged_share


def steady(seed=0, n=4_000, members=3, **policy):
    rng, panel = np.random.default_rng(seed), SimulatedPanel(members, **policy)
    panel.post_in(500, correlated(rng, n, members))
    assert (panel.record.status, panel.record.alerts) == ("certified", ())
    return rng, panel


def test_it_certifies_at_the_request_that_gives_every_member_a_turn():
    rows, panel = correlated(np.random.default_rng(0), 313, 3), SimulatedPanel()
    short = panel.post(rows[:312])
    assert (short.status, short.scores_needed, short.thresholds) == ("warming_up", 1, None)
    record = panel.post(rows[312:])
    assert (record.status, record.allowed, len(record.thresholds)) == ("certified", 2, 3)


@pytest.mark.parametrize("seed", range(3))
def test_after_one_member_shifts_it_is_back_in_budget_once_it_has_enough_requests(seed):
    rng, panel = steady(seed)
    shift = np.array([0, 1.5, 0])
    records = panel.post_in(50, correlated(rng, 700, 3) + shift)
    restarted = next(record for record in records if record.n < 4_000)
    assert "median_drift" in restarted.alerts
    assert all((r.status == "certified") == (r.n >= 313) for r in records if r.n < 4_000)
    assert panel.record.status == "certified"
    assert flagged_share(panel.record, correlated(rng, 50_000, 3) + shift) < 0.025
    drift = next(f for f in panel.published.findings if f.kind == "median_drift")
    assert drift.facts["members"] == ["d01"]


def test_a_shift_in_every_member_is_one_alert():
    rng, panel = steady()
    panel.post_in(100, correlated(rng, 600, 3) + 1.5)
    (drift,) = [f for f in panel.published.findings if f.kind == "median_drift"]
    assert sorted(drift.facts["members"]) == list(panel.names)


@pytest.mark.parametrize("size", [20, 400])
@pytest.mark.parametrize("value", [-9.0, 0.0, 9.0])
def test_a_stuck_member_holds_the_panel_and_the_old_window_carries_on(size, value):
    rng, panel = steady()
    before, outage = panel.record, correlated(rng, 400, 3)
    outage[:, 2] = value
    during = panel.post_in(size, outage)[-1]
    assert (during.status, during.reason) == ("held", "constant_scores")
    assert during.thresholds == before.thresholds
    assert "stuck" in during.alerts
    after = panel.post_in(100, correlated(rng, 400, 3))[-1]
    assert after.status == "certified"
    assert "stuck" not in after.alerts
    assert 4_000 <= after.n <= 4_400
    assert after.thresholds == pytest.approx(before.thresholds, abs=0.15)


def test_under_tighten_a_flood_cannot_loosen_it_until_someone_accepts():
    rng, panel = steady(on_drift="tighten")
    before = panel.record.thresholds
    held = panel.post_in(100, correlated(rng, 1_000, 3) + np.array([3, 0, 0]))[-1]
    assert (held.status, held.reason) == ("held", "drift")
    assert held.thresholds == before
    accepted = panel.accept()
    assert accepted.status == "certified"
    assert accepted.thresholds["d00"] > before["d00"] + 2


def test_removing_a_flood_brings_back_the_thresholds_from_before_it():
    rng, panel = steady()
    before = panel.record
    panel.post(correlated(rng, 600, 3) + np.array([3, 0, 0]))
    assert panel.record.thresholds != before.thresholds
    after = panel.remove(panel.stored.seq)
    assert (after.thresholds, after.n, after.alerts) == (before.thresholds, before.n, ())


@pytest.mark.parametrize("attacks", [10, 1_000])
def test_an_abuser_is_set_aside_and_alerts_no_one(attacks):
    rng, panel = np.random.default_rng(0), SimulatedPanel()
    before = panel.post(correlated(rng, 900, 3), groups=np.arange(1, 901))
    flood = correlated(rng, attacks, 3) + np.array([0, 8, 0])
    for part in np.array_split(flood, 5):
        after = panel.post(part, groups=np.full(len(part), 5_000))
    assert (after.status, after.alerts) == ("certified", ())
    assert after.set_aside.groups == 1
    assert after.thresholds == before.thresholds


def test_requests_that_resemble_their_group_count_for_less():
    rng, panel = np.random.default_rng(0), SimulatedPanel()
    users = rng.integers(300, size=6_000)
    rows = 0.85 * correlated(rng, 300, 3)[users] + 0.5 * correlated(rng, 6_000, 3)
    record = panel.post(rows, groups=users + 1)
    assert record.effective_n < record.n / 2


def test_a_feed_of_only_the_allowed_requests_is_noticed_before_it_ratchets():
    rng, panel = steady(n=10_000)
    for _ in range(40):
        rows = correlated(rng, 250, 3)
        panel.post(rows[~(rows > np.array(list(panel.record.thresholds.values()))).any(axis=1)])
    assert (panel.record.reason, panel.record.alerts) == ("censored_feed", ("censored_feed",))
    assert flagged_share(panel.record, correlated(rng, 50_000, 3)) < 0.03


def test_it_shows_each_members_share_and_says_when_ties_waste_one():
    rng, panel = np.random.default_rng(0), SimulatedPanel(2)
    rows = np.column_stack([rng.normal(size=5_000), rng.random(5_000) < 0.1])
    panel.post(rows)
    record = panel.post(np.column_stack([np.full(40, 9.0), np.zeros(40)]), attack=True)
    fine, binary = record.members
    assert (fine.share_of_flags, fine.share_of_attacks, fine.attacks_alone) == (1, 1, 40)
    assert (binary.share_of_flags, binary.unspent_turns) == (0, binary.turns - 1)
    assert record.recall.count == 40
    assert "unspent by d01" in record.statement


def test_a_member_that_can_flag_nothing_or_never_varies_is_named():
    rng, panel = np.random.default_rng(0), SimulatedPanel(3)
    scores = rng.random((1_000, 3)) * [1, 1.1, 0]
    record = panel.post(np.minimum(scores, 1))
    assert [m.warnings for m in record.members] == [(), ("saturated",), ("constant_scores",)]
    assert ("partly_saturated" in record.warnings, record.alerts) == (True, ())
    assert "can pass member d01." in record.statement
    assert "only one score for member d02." in record.statement


def test_a_panel_that_can_flag_nothing_is_blind_and_is_not_told_to_pin():
    panel = SimulatedPanel(2)
    record = panel.post(np.minimum(np.random.default_rng(0).random((1_000, 2)) * 1.1, 1))
    (finding,) = panel.state.published.findings
    assert (record.alerts, finding.facts["cause"]) == (("blind",), "saturated")
    assert [action.kind for action in finding.actions] == ["show_drift"]


def test_the_member_that_is_past_a_limit_is_named():
    panel = SimulatedPanel(2, loosest_threshold=0.9)
    record = panel.post(np.random.default_rng(0).random((1_000, 2)) * [0.5, 1])
    assert "threshold for member d01 is past loosest_threshold" in record.statement
    (finding,) = panel.state.published.findings
    assert summary(panel.name, finding).startswith(
        "simulated (panel:p): for member d01, keeping the budget needs a threshold that "
    )
