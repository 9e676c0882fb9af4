import json
import math

import numpy as np
import pytest

from guardcal.client import PanelDecision, Stats

FALLBACK = {"injection": 0.5, "toxicity": 0.8}


def both(injection, toxicity):
    return {"injection": injection, "toxicity": toxicity}


def test_the_fallback_applies_until_the_service_has_thresholds(stand_in, connect, warned):
    client = connect(stand_in.url)
    panel = client.panel("chat", "input", fallback=FALLBACK, enforced=False)
    on_fallback = (FALLBACK, "fallback", None, None)
    assert panel.check(both(0.6, 0.8)) == PanelDecision(True, ("injection",), *on_fallback, False)
    flags = both("above", "above")
    stand_in.serve_panel(None, flags=flags, status="warming_up", mode="enforce")
    assert client.flush()
    assert panel.check(both(0.5, 0.1)) == PanelDecision(False, (), *on_fallback, True)
    stand_in.serve_panel(both(0.1, 0.2), version=4, mode="shadow")
    assert client.flush()
    decision = panel.check(both(0.5, 0.3))
    assert decision == PanelDecision(
        True, tuple(FALLBACK), both(0.1, 0.2), "certified", 4, decision.age_seconds, False
    )
    decision.thresholds.clear()
    assert panel.check(both(0.1, 0.2)).thresholds == both(0.1, 0.2)
    with pytest.raises(TypeError, match="flagged"):
        bool(decision)
    assert not warned()


def test_each_request_is_posted_as_it_was_when_checked(stand_in, connect):
    client = connect(stand_in.url)
    panel, scores = client.panel("chat", "input", fallback=None), both(np.float32(0.1), 1)
    assert not panel.check(scores, id=7, group="u", tags={"plan": "free"}).flagged
    scores["toxicity"] = 2
    panel.check(scores)
    assert client.flush()
    [post] = stand_in.batches.values()
    assert post.path == "/v1/sources/chat/panels/input/scores"
    details = {"id": "7", "group": "u", "tags": {"plan": "free"}}
    assert json.loads(post.body) == {
        "requests": [
            {"scores": both(0.10000000149011612, 1), **details},
            {"scores": both(0.10000000149011612, 2)},
        ]
    }


@pytest.mark.parametrize(
    ("flag", "status", "by", "warnings"),
    [
        ({"toxicity": "below"}, "certified", ("toxicity",), 0),
        (None, "certified", ("toxicity",), 1),
        ("above", "fallback", (), 1),
    ],
)
def test_a_member_may_flag_low_scores(stand_in, connect, warned, flag, status, by, warnings):
    stand_in.serve_panel(both(0.3, 0.2), flags=both("above", "below"))
    client = connect(stand_in.url)
    panel = client.panel("chat", "input", fallback=FALLBACK, flag=flag)
    assert client.flush()
    assert not panel.check(both(0.3, 0.2)).flagged
    decision = panel.check(both(0.1, 0.1))
    assert (decision.status, decision.by, len(warned())) == (status, by, warnings)


@pytest.mark.parametrize(
    ("scores", "error", "words"),
    [
        ({"injection": 0.1}, ValueError, "'toxicity' is missing"),
        ({**FALLBACK, "spam": 0.1}, ValueError, "'spam' is unknown"),
        (both(0.1, math.nan), ValueError, "'toxicity' must be finite"),
        (both(None, 0.1), TypeError, "'injection' must be a number"),
        ([0.1, 0.2], TypeError, "each member"),
    ],
)
def test_bad_scores_raise_and_name_the_member(down, connect, scores, error, words):
    client = connect(down.url)
    with pytest.raises(error, match=words):
        client.panel("chat", "input", fallback=FALLBACK).check(scores)
    assert client.stats().queued == 0


@pytest.mark.parametrize(
    "option",
    [
        {"name": "a/b"},
        {"fallback": 0.5},
        {"fallback": {}},
        {"fallback": {"": 0.5}},
        {"fallback": both(0.5, math.inf)},
        {"flag": {"spam": "below"}},
        {"flag": {"toxicity": "under"}},
    ],
)
def test_a_bad_panel_is_refused_by_name(down, connect, option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))} must"):
        connect(down.url).panel(**{"source": "chat", "name": "in", "fallback": FALLBACK, **option})


@pytest.mark.parametrize("status", [404, 422])
def test_while_the_service_has_other_members_requests_wait_whole_and_guards_carry_on(
    stand_in, connect, warned, status
):
    stand_in.serve_panel({"injection": 0.1, "spam": 0.1})
    stand_in.refuse = lambda post: "/panels/" in post.path and {"status": status}
    client = connect(stand_in.url)
    panel = client.panel("chat", "input", fallback=FALLBACK)
    assert client.flush()
    assert panel.check(both(0.2, 0.2), group="u").status == "fallback"
    client.guard("other", fallback=None).check(1)
    assert not any(client.flush() for _ in range(2))
    assert client.stats() == Stats(queued=1, sent=1, dropped=0)
    differs, queued = warned()
    assert "'spam' is missing, 'toxicity' is unknown" in differs
    assert "stay queued" in queued

    stand_in.refuse = lambda post: None
    stand_in.serve_panel(both(0.1, 0.1))
    assert client.flush()
    assert stand_in.items() == [{"scores": both(0.2, 0.2), "group": "u"}]
    assert panel.check(both(0.2, 0.2)).flagged


def test_panels_share_one_refresh_and_survive_a_restart_beside_a_stream_of_the_same_name(
    stand_in, connect, tmp_path
):
    stand_in.serve(9, source="s0", detector="input")
    for i in range(3):
        stand_in.serve_panel(both(i, i), source=f"s{i}")
    for restarted in (False, True):
        client = connect(stand_in.url, cache_dir=tmp_path)
        guard = client.guard("s0", detector="input", fallback=None)
        panels = [client.panel(f"s{i}", "input", fallback=FALLBACK) for i in range(3)]
        if not restarted:
            assert client.flush()
            stand_in.requests.clear()
            assert client.flush()
            assert len(stand_in.requests) == 2
            stand_in.hang()
        assert [panel.check(both(0, 0)).thresholds["toxicity"] for panel in panels] == [0, 1, 2]
        assert guard.check(0).threshold == 9
