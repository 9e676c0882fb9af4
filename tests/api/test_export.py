import csv
import io
import json

import numpy as np
import pytest

from tests.support.oracle import oracle_threshold
from tests.support.problems import refused
from tests.support.simulate import benign


def table(stream, **query):
    reply = stream.request("GET", "/scores", params=query, headers={"Accept": "text/csv"})
    assert reply.headers["content-type"].startswith("text/csv")
    return list(csv.DictReader(io.StringIO(reply.text, newline="")))


def test_anyone_can_check_the_threshold_from_the_exported_window(stream):
    stream.set_policy(window_size=11_000)
    stream.post([5.0], label="attack")
    record = stream.post(benign(np.random.default_rng(12), 12_000))
    as_csv = [float(row["score"]) for row in table(stream, window=True)]
    assert as_csv == [item["score"] for item in stream.scores(window=True)]
    assert (len(as_csv), oracle_threshold(as_csv)) == (record["n"], record["threshold"])


def test_pages_give_every_score_once(stream):
    stream.post(range(25))
    seen, query = [], {"limit": 10}
    while query.get("cursor", True):
        page = stream.get("/scores", **query)
        seen += [item["score"] for item in page["scores"]]
        query["cursor"] = page["next_cursor"]
    assert sorted(seen) == list(range(25))


def test_pages_of_two_different_windows_are_never_mixed(stream):
    stream.post(range(25))
    query = {"window": True, "limit": 10}
    query["cursor"] = stream.get("/scores", **query)["next_cursor"]
    stream.post([1])
    assert "has moved" in refused(stream.request("GET", "/scores", params=query), 409)


def test_users_text_cannot_become_a_spreadsheet_formula(stream):
    stream.post([{"score": -1.5, "id": "=1+1", "group": "@a,\n=b", "tags": {"=k": "+v"}}])
    (row,) = table(stream)
    assert (row["score"], row["id"], row["group"]) == ("-1.5", "'=1+1", "'@a,\n=b")
    assert json.loads(row["tags"]) == {"=k": "+v"}


@pytest.mark.parametrize("window", [False, True])
def test_a_page_may_end_anywhere_in_the_parts_that_it_is_read_in(stream, window):
    stream.post_in(1_000, benign(np.random.default_rng(12), 1_500))
    every = stream.scores(window=window)
    assert len(every) == 1_500
    for limit in (499, 500, 501, 1_000, 1_500):
        first = stream.get("/scores", window=window, limit=limit)
        cursor = first["next_cursor"]
        assert (cursor is None) == (limit == 1_500)
        rest = stream.scores(window=window, cursor=cursor) if cursor else []
        assert (first["scores"], rest) == (every[:limit], every[limit:])
        assert len(table(stream, window=window, limit=limit)) == limit
    assert stream.scores(window=window, flagged=True) == [s for s in every if s["flagged"]] != []
