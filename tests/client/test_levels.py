import hashlib
import json
import time

import pytest


def levels(sign=1, **thresholds):
    budgets = {"review": 0.05, "block": 0.001, "ban": 0.0001}
    return {
        name: {"budget": budgets[name], "threshold": threshold and sign * threshold}
        for name, threshold in thresholds.items()
    }


@pytest.mark.parametrize(("flag", "sign"), [("above", 1), ("below", -1)])
def test_the_level_is_the_passed_one_with_the_smallest_budget_after_a_restart_too(
    stand_in, connect, tmp_path, flag, sign
):
    stand_in.serve(sign * 5, flag=flag, levels=levels(sign, review=2, ban=None, block=8))
    for restarted in (False, True):
        client = connect(stand_in.url, cache_dir=tmp_path)
        guard = client.guard("chat", fallback=None, flag=flag)
        assert restarted or client.flush()
        stand_in.hang()
        decisions = [guard.check(sign * score) for score in (2, 3, 8, 9)]
        assert [decision.level for decision in decisions] == [None, "review", "review", "block"]
        assert [decision.flagged for decision in decisions] == [False, False, True, True]


def test_a_level_applies_while_the_stream_is_still_on_its_fallback(stand_in, connect):
    stand_in.serve(None, status="warming_up", levels=levels(review=2))
    client = connect(stand_in.url)
    guard, contrary = (client.guard("chat", fallback=9, flag=flag) for flag in ("above", "below"))
    assert client.flush()
    assert (guard.check(3).status, guard.check(3).level) == ("fallback", "review")
    assert [contrary.check(score).level for score in (1, 3)] == [None, None]


def test_a_cache_file_of_release_0_1_0_opens(down, connect, tmp_path):
    digest = hashlib.sha256(b'["free:chat", "\\u00e9@v2"]').hexdigest()[:24]
    record = {"source": "free:chat", "detector": "é@v2", "threshold": 0.25, "flag": "above"}
    record |= {"status": "certified", "version": 3, "confirmed_at": time.time()}
    (tmp_path / f"free_chat-{digest}.json").write_text(json.dumps(record))
    guard = connect(down.url, cache_dir=tmp_path).guard("free:chat", detector="é@v2", fallback=1)
    decision = guard.check(0.5)
    assert (decision.flagged, decision.version, decision.level) == (True, 3, None)
