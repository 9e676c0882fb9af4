"""Several metrics in one column of scores are never pooled unasked, and topics always are."""

import json
import random

import pytest

from guardcal.files.sheet import SHEET_ROWS


def table(header, rows):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def export(key="trace_id", column="name"):
    """As Langfuse writes: each score has an id, and a third of the traces have a second metric."""
    rows = [(f"a{i}", i, i // 5, "injection", i / 1000) for i in range(300)]
    rows += [(f"b{i}", i, i // 5, "helpfulness", 0.9) for i in range(0, 300, 3)]
    return table(f"id,{key},session_id,{column},value", rows)


@pytest.mark.parametrize("column", ["name", "topic", "Prüfung"])
@pytest.mark.parametrize("key", ["trace_id", "requestId", "prompt"])
def test_the_column_that_tells_metrics_apart_is_named_whatever_it_is_called(refusal, key, column):
    assert f'the column "{column}" seems to tell several metrics' in refusal(export(key, column))


def test_each_way_out_that_the_refusal_offers_works(read, by_detector):
    assert read(export(), where=["name=injection"]).score.tolist() == [i / 1000 for i in range(300)]
    found = by_detector(export(), detector_column="name")
    assert {name: len(rows) for name, rows in found.items()} == {
        "injection": 300,
        "helpfulness": 100,
    }
    assert len(read(export(), ignore=["name"])) == len(read(export(), tag=["name"])) == 400


MIXED = {
    "tiny": table("id,check,score", [(i, c, i) for i in "12" for c in "xy"]),
    "only times": table(
        "time,kind,score", [(1707825600 + i, c, i) for i in range(9) for c in "xy"]
    ),
    "with retries": table(
        "id,k,score", [(i, c, i) for i in range(99) for c in "xy"] + [(0, "x", 0)]
    ),
    "a list on each line": (json.dumps([{"k": c, "score": 1} for c in "xy"]) + "\n") * 9,
    "sorted by metric, and long": table(
        "uuid,k,score", [(f"r{i}", c, i) for c in "xy" for i in range(SHEET_ROWS + 1)]
    ),
    "no shared request": table("metric,score", [("x", 1), ("y", 2)]),
}


@pytest.mark.parametrize("content", MIXED.values(), ids=MIXED)
def test_other_mixtures_are_refused(refusal, content):
    assert "--detector-column" in refusal(content)


def unmixed():
    pick = random.Random(0).choice
    yield table("id,topic,score", [(i, pick("abc"), i) for i in range(600)])
    yield table("topic,n,score", [(topic, i, i) for topic in "abc" for i in range(200)])
    yield table("time,topic,score", [(1707825600 + i // 2, "abc"[i % 3], i) for i in range(600)])
    yield table("trace_id,topic,score", [(i // 3, pick("abc"), i) for i in range(600)])
    yield table("conversation_id,turn,score", [(f"c{i // 3}", i % 3, i) for i in range(600)])
    yield table("id,detector,v,score", [(i, c, c, i) for i in range(300) for c in "xy"])
    yield table("case,label,how,score", [(i, "attack", c, i) for i in range(300) for c in "xy"])


@pytest.mark.parametrize("content", list(unmixed()), ids=lambda content: content.split()[0])
def test_topics_turns_and_attack_styles_are_read_as_one_detector(read, content):
    assert len(read(content)) == 600
