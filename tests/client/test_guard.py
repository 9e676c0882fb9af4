import math
import random
import sys
from decimal import Decimal

import numpy as np
import pytest
from scipy.stats import binomtest

from guardcal.client import Decision


def test_the_fallback_applies_until_the_service_has_a_threshold(stand_in, connect, warned):
    client = connect(stand_in.url)
    guard = client.guard("chat", fallback=0.5)
    assert client.flush()
    assert guard.check(0.6) == Decision(True, 0.5, "fallback", None, None)
    for status in ("warming_up", "held"):
        stand_in.serve(None, status=status)
        assert client.flush()
        assert guard.check(0.4) == Decision(False, 0.5, "fallback", None, None)
    stand_in.serve(0.0, status="one_from_the_future", version=7, new_field=1)
    assert client.flush()
    decision = guard.check(0.4)
    assert decision == Decision(True, 0.0, "one_from_the_future", 7, decision.age_seconds)
    assert not warned()


def test_a_shadow_run_flags_nothing_and_still_posts(stand_in, connect):
    client = connect(stand_in.url)
    assert not client.guard("chat", fallback=None).check(1e300).flagged
    assert client.flush()
    assert stand_in.scores() == [1e300]


@pytest.mark.parametrize(("flag", "risky"), [("above", math.inf), ("below", -math.inf)])
@pytest.mark.parametrize("served", [0.25, None])
def test_only_scores_strictly_beyond_are_flagged_and_all_are_posted(
    stand_in, connect, flag, risky, served
):
    stand_in.serve(served, flag=flag)
    client = connect(stand_in.url)
    guard = client.guard("chat", fallback=9 if served else 0.25, flag=flag)
    assert client.flush()
    scores = [math.nextafter(0.25, -risky), 0.25, math.nextafter(0.25, risky)]
    assert [guard.check(score).flagged for score in scores] == [False, False, True]
    assert client.flush()
    assert stand_in.scores() == scores


def test_a_policy_that_points_the_other_way_never_inverts_a_guard(stand_in, connect, warned):
    stand_in.serve(0.99, flag="above")
    client = connect(stand_in.url)
    guard = client.guard("chat", fallback=0.2, flag="below")
    assert client.flush()
    assert guard.check(0.1) == Decision(True, 0.2, "fallback", None, None)
    assert not guard.check(1.0).flagged
    [warning] = warned()
    assert "stays on its fallback" in warning


@pytest.mark.parametrize("served", [0.2, None])
def test_a_guard_with_no_direction_follows_the_policy(stand_in, connect, warned, served):
    stand_in.serve(served, flag="below")
    client = connect(stand_in.url)
    guard = client.guard("chat", fallback=0.2)
    assert client.flush()
    assert [guard.check(score).flagged for score in (0.1, 0.3)] == [True, False]
    [warning] = warned()
    assert "flag='below'" in warning


def test_a_float32_is_compared_and_posted_as_its_exact_value(stand_in, connect):
    client = connect(stand_in.url)
    assert not np.float32(0.1) > 0.1, "NumPy rounds the threshold to float32"
    assert client.guard("chat", fallback=0.1).check(np.float32(0.1)).flagged is True
    assert client.flush()
    assert stand_in.scores() == [0.10000000149011612]


@pytest.mark.parametrize(
    "score", [2, np.float16(2), np.float64(2), np.int8(2), np.array([2.0]), Decimal(2)], ids=repr
)
def test_any_kind_of_number_is_a_score(down, connect, score):
    guard = connect(down.url).guard
    assert guard("chat", fallback=1.9).check(score).flagged is True
    assert guard("chat", fallback=2).check(score).flagged is False


@pytest.mark.parametrize(
    ("score", "error"),
    [
        *[(s, ValueError) for s in (math.nan, np.float32("nan"), math.inf, np.array([0.1, 0.9]))],
        *[(s, TypeError) for s in (None, "0.5", np.str_("0.5"), True, np.True_, [0.5])],
    ],
    ids=repr,
)
def test_what_is_not_a_finite_number_raises_even_when_not_sampled(down, connect, score, error):
    client = connect(down.url)
    for rate in (0, 1):
        with pytest.raises(error):
            client.guard("chat", fallback=None, sample_rate=rate).check(score)
    assert client.stats().queued == 0


def test_a_decision_cannot_be_mistaken_for_its_verdict(down, connect):
    with pytest.raises(TypeError, match="flagged"):
        bool(connect(down.url).guard("chat", fallback=1).check(0))


def test_sampling_ignores_the_verdict_and_the_programs_own_seed(stand_in, connect):
    client = connect(stand_in.url)
    guard = client.guard("chat", fallback=0.5, sample_rate=0.1)
    state = random.getstate()
    assert sum(guard.check(i % 2).flagged for i in range(20_000)) == 10_000
    assert random.getstate() == state
    assert client.flush()
    for score in (0, 1):
        assert binomtest(stand_in.scores().count(score), 10_000, 0.1).pvalue > 1e-9


def test_check_answers_without_a_socket_or_a_file_while_the_service_hangs(
    stand_in, connect, tmp_path
):
    stand_in.hang()
    guard = connect(stand_in.url, cache_dir=tmp_path, max_queue=100).guard("chat", fallback=0.5)
    called = set()

    def note(frame, event, function):
        called.add(function.__name__ if event == "c_call" else frame.f_globals["__name__"])

    sys.setprofile(note)
    try:
        flagged = sum(guard.check(0.9, group="u").flagged for _ in range(2000))
    finally:
        sys.setprofile(None)
    assert flagged == 2000
    assert "append" in called
    assert not called & {"socket", "http.client", "threading", "logging", "open", "stat", "sleep"}
