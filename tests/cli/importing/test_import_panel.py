import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from guardcal.domain.errors import GuardcalError, InvalidInputError
from tests.support.nginx import nginx
from tests.support.panels import RemotePanel

NAMES = ("hate", "insult", "threat")
TABLE = np.random.default_rng(0).random((400, 3)).tolist()
WIDE = "hate,insult,threat\n" + "".join(",".join(map(repr, row)) + "\n" for row in TABLE)


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture
def define(server, source, monkeypatch):
    """Defines a panel named like the source, and gives its stream and the flags to import it."""
    monkeypatch.setenv("GUARDCAL_URL", server.url)

    def define(names=NAMES):
        panel = RemotePanel(server, source, dict.fromkeys(names, 1))
        return panel, ("--source", source, "--panel", source)

    yield define
    server.http.delete(f"/v1/panels/{source}")


def stored(panel):
    return sorted([row["scores"][name] for name in NAMES] for row in panel.scores())


def test_each_row_is_one_request_and_a_second_run_adds_none(run_import, define, server):
    panel, flags = define()
    output = run_import(WIDE, "--score-column", "*", "--batch-size", 150, *flags)
    record = panel.record()
    assert "imported 400 benign requests." in output
    assert (record["status"], record["n"]) == ("certified", 400)
    assert record["statement"] in output
    again = run_import(WIDE, "--score-column", "*", "--batch-size", 150, *flags)
    assert "skipped 400 that an earlier run" in again
    assert stored(panel) == sorted(TABLE)
    assert server.call("GET", "/v1/sources", source=panel.source)["sources"] == []


def test_a_change_in_any_members_score_makes_a_new_import(run_import, define):
    panel, flags = define()
    for last in (1, 2):
        run_import(f"hate,insult,threat\n0,0,{last}\n", "--score-column", "*", *flags)
    assert stored(panel) == [[0, 0, 1], [0, 0, 2]]


def test_rows_of_one_id_are_joined_with_their_time_group_and_label(run_import, define):
    panel, flags = define()
    start, rows = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1), []
    for place, name in enumerate(NAMES):
        for i in np.random.default_rng(place).permutation(50).tolist():
            request = {"trace": f"t{i}", "time": (start + timedelta(seconds=i)).isoformat()}
            request |= {"group": f"u{i % 7}", "label": "attack" if i < 5 else "benign"}
            rows.append(json.dumps({**request, "name": name, "value": TABLE[i][place]}))
    output = run_import("\n".join(rows), "--detector-column=name", "--id-column=trace", *flags)
    assert "imported 45 benign requests and 5 attack requests." in output
    requests = panel.scores()
    assert len(requests) == 50
    for row in requests:
        i = int(row["id"][1:])
        assert row["scores"] == dict(zip(NAMES, TABLE[i], strict=True))
        assert (row["group"], row["label"] == "attack") == (f"u{i % 7}", i < 5)
        assert datetime.fromisoformat(row["observed_at"]) == start + timedelta(seconds=i)


def test_placeholders_from_every_member_get_no_promise(run_import, define):
    panel, flags = define()
    output = run_import("hate,insult,threat\n" + "-1,0,-1\n" * 400, "--score-column", "*", *flags)
    assert "constant_scores" in panel.record()["warnings"]
    assert "at most" not in output
    assert "at most" in run_import("hate,insult,threat\n-1,1,-1\n", "--score-column", "*", *flags)


def test_skip_empty_leaves_out_the_whole_request(run_import, define):
    panel, flags = define()
    content = "hate,insult,threat\n1,2,3\n4,,6\n,,\n7,8,\n10,11,12\n"
    with pytest.raises(InvalidInputError, match=r"line 3.*--skip-empty"):
        run_import(content, "--score-column", "*", *flags)
    output = run_import(content, "--score-column", "*", "--skip-empty", *flags)
    assert "Skipped 2 requests that lacked a member's score." in output
    assert stored(panel) == [[1, 2, 3], [10, 11, 12]]


def test_the_widest_panel_fits_nginxs_limit(run_import, define, server, monkeypatch):
    names = [f"{'語' * 60}{i}" for i in range(32)]
    panel, flags = define(names)
    content = ",".join(names) + "\n" + ("-1.2345678901234567e-100," * 31 + "1\n") * 200
    with nginx(f"location / {{ proxy_pass {server.url}; }}") as (url, log):
        monkeypatch.setenv("GUARDCAL_URL", url)
        run_import(content, "--score-column", "*", *flags)
        assert '" 413 ' not in log.read_text()
    assert len(panel.scores()) == 200


@pytest.mark.parametrize(
    ("names", "cause"),
    [(("hate", "insult"), "'threat' is not a member"), ((*NAMES, "spam"), "lacks 'spam'")],
)
def test_columns_that_are_not_the_members_store_nothing(run_import, define, names, cause):
    panel, flags = define(names)
    with pytest.raises(GuardcalError, match=cause):
        run_import(WIDE, "--score-column", "*", *flags)
    assert not panel.request("GET", "/scores").json().get("scores")


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (WIDE, ["--score-column=*"], "There is no panel absent. Define it"),
        (WIDE, ["--score-column=hate"], "found 1.*--score-column for each"),
        (WIDE, ["--score-column=*", "--detector=hate"], "--panel takes all"),
        (WIDE, ["--score-column=*", "--panel=a/b"], "--panel: .*1-64"),
        ("detector,score\na,1\nb,2\n", [], "line 2 has no id.*--id-column"),
        ("id,detector,score\nx,a,1\nx,b,2\ny,b,3\n", [], 'line 4: .*"y" has no score from "a"'),
        ("id,detector,score\nx,a,1\ny,b,2\n", ["--skip-empty"], "no request has a score from each"),
        ("id,detector,score\nx,a,1\nx,b,2\nx,b,3\n", [], "has another score"),
        (
            "id,detector,score,label\nx,a,1,benign\nx,b,2,attack\n",
            [],
            "attack on line 3 and benign",
        ),
    ],
    ids=range(9),
)
def test_what_cannot_be_a_panel_is_refused(run_import, define, content, flags, cause):
    with pytest.raises(GuardcalError, match=cause):
        run_import(content, "--source=s", "--panel=absent", *flags)
