"""What holds for panels and levels through random histories."""

from itertools import pairwise

import numpy as np
import pytest

from tests.support.histories import History, restarted
from tests.support.panels import SimulatedPanel, correlated

KINDS = ["steady", "shift", "outage", "abuser"]


def acts(rng, panel, kinds):
    """Each gives rows to post, with their groups."""
    for _ in range(6):
        kind = rng.choice(kinds)
        rows, member = correlated(rng, 2_000 if kind == "censored" else 400, 3), rng.integers(3)
        groups = rng.integers(100, 10**9, len(rows))
        if kind == "shift":
            rows[:, member] += 2
        elif kind == "outage":
            rows[:, member] = 0
        elif kind == "abuser":
            rows[:, member], groups = rows[:, member] + 8, np.full(len(rows), rng.integers(1, 9))
        elif kind == "censored" and (served := panel.record.thresholds):
            allowed = ~(rows > np.array(list(served.values()))).any(axis=1)
            rows, groups = rows[allowed], groups[allowed]
        yield from zip(np.array_split(rows, 2), np.array_split(groups, 2), strict=True)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sums", [True, None])
def test_a_panel_read_back_from_storage_at_every_step_serves_the_same(seed, sums):
    rng = np.random.default_rng(seed)
    policy = {"on_drift": str(rng.choice(["follow", "tighten"]))}
    panel, twin, first = (
        SimulatedPanel(**policy),
        SimulatedPanel(**policy),
        correlated(rng, 2_500, 3),
    )
    panel.post_in(500, first), twin.post_in(500, first)
    # Lost sums delay a censoring alarm: the thresholds that the scores met are not kept.
    for rows, groups in acts(rng, panel, [*KINDS, "censored"] if sums else KINDS):
        twin = restarted(twin, sums=sums)
        ours, theirs = (each.post(rows, groups=groups) for each in (panel, twin))
        for field in "status", "reason", "thresholds", "n", "set_aside":
            assert getattr(ours, field) == getattr(theirs, field)
        assert set(ours.alerts) ^ set(theirs.alerts) <= (set() if sums else {"budget_breach"})


@pytest.mark.parametrize("seed", range(3))
def test_levels_stay_in_order_and_never_move_the_main_threshold(seed):
    history = History(seed, streams=2)
    plain, levelled = history.streams
    plain.wait()
    levelled.set_policy(levels={"block": 0.002, "log": 0.1})
    for _ in range(12):
        history.act()
        record = levelled.record
        assert (record.status, record.threshold) == (plain.record.status, plain.record.threshold)
        by_budget = sorted(record.budgets, key=lambda each: each.budget)
        served = [each.threshold for each in by_budget if each.threshold is not None]
        assert all(looser >= stricter for looser, stricter in pairwise(served))
