"""Scores in several columns, or inside lists and objects, and choosing rows."""

import json
import re

import pytest

from guardcal.files.sheet import SHEET_ROWS

WIDE = ",id,label,hate,spam\n0,a,benign,0.1,0.2\n1,b,attack,0.3,0.4\n"
BOTH = {"hate": {"a": 0.1, "b": 0.3}, "spam": {"a": 0.2, "b": 0.4}}
REPLIES = [
    {"id": id, "results": [{"flagged": False, "category_scores": {"hate": hate, "spam": spam}}]}
    for id, hate, spam in (("a", 0.1, 0.2), ("b", 0.3, 0.4))
]
PATH = "results.0.category_scores"


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def in_cells(records):
    quoted = ((r["id"], json.dumps(r["results"]).replace('"', '""')) for r in records)
    return "id,results\n" + "".join(f'{id},"{cell}"\n' for id, cell in quoted)


@pytest.mark.parametrize("columns", [["hate", "spam"], ["*"], ["4", "5"], ["HATE", "s*", "spam"]])
def test_each_score_column_is_a_detector(by_detector, columns):
    assert by_detector(WIDE, score_column=columns) == BOTH


def test_one_column_names_no_detector_unless_a_pattern_found_it(by_detector):
    assert list(by_detector(WIDE, score_column=["hate"])) == [None]
    assert list(by_detector(WIDE, score_column=["h*"])) == ["hate"]


def test_versions_in_names_and_a_column_of_detectors_keep_detectors_apart(by_detector):
    content = "detector,llama-3.1,llama-3.2\nx,1,2\ny,3,4\n"
    found = by_detector(content, score_column=["llama-3.1", "llama-3.2"])
    assert sorted(found) == ["x/llama-3.1", "x/llama-3.2", "y/llama-3.1", "y/llama-3.2"]


@pytest.mark.parametrize("columns", [[f"{PATH}.*"], [f"{PATH}.hate", f"{PATH}.spam"]])
@pytest.mark.parametrize(
    "save",
    [
        lines,
        in_cells,
        json.dumps,
        lambda records: json.dumps({"data": records}),
        lambda records: json.dumps({"run": {"data": records}}),
    ],
)
def test_a_path_leads_into_lists_and_objects(by_detector, save, columns):
    assert by_detector(save(REPLIES), score_column=columns) == BOTH


@pytest.mark.parametrize(
    "content",
    [
        lines(REPLIES),
        in_cells(REPLIES),
        json.dumps({"data": REPLIES}),
        lines([{"logits": [1, 2]}, {"logits": [3, 4]}]),
        lines([{"scores": [{"name": "x", "p": 1}]}, {"scores": [{"name": "x", "p": 2}]}]),
        json.dumps({"rows": [{"toxicity": 1}, {"toxicity": 2}]}),
    ],
)
def test_every_path_that_a_refusal_offers_reads_every_row(by_detector, refusal, content):
    offered = re.findall(r'"([^"]+)"', refusal(content, score_column=["x"]).split("can take")[1])
    assert offered
    for path in offered:
        assert {len(rows) for rows in by_detector(content, score_column=[path]).values()} == {2}


def test_other_flags_take_paths_too(read):
    content = lines({"score": i, "spans": [{"user": f"u{i}", "ok": i > 0}]} for i in range(3))
    assert read(content, group_column="spans.0.user", where=["spans.0.ok=true"]).group == [
        "u1",
        "u2",
    ]


def test_a_pattern_over_a_long_list_is_refused(refusal):
    content = lines([{"embedding": [0.5] * 500}] * 2)
    assert "matches 500 columns" in refusal(content, score_column=["embedding.*"])


TRACES = (
    "id,kind,env,time,score\n"
    "a,guard,prod,1707825600,0.1\nb,llm,prod,soon,fast\nc,guard,test,1707825600,0.3\n"
    "d,guard,prod,never,\ne,scan,prod,1707825600,0.5\n"
)


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        (["kind=guard"], "ac"),
        (["Kind = guard", "env=prod"], "a"),
        (["kind=guard", "kind=sc*"], "ace"),
    ],
)
def test_rows_that_are_left_out_need_not_be_readable(read, where, ids):
    assert read(TRACES, where=where, skip_empty=True).id == list(ids)


def test_what_was_left_out_is_counted(read):
    assert read(TRACES, where=["kind=guard", "kind=gaurd"], skip_empty=True).notes[1:] == [
        "--where kept 3 of 5 rows.",
        'The column "kind" never has "gaurd"; it has "guard", "llm", "scan".',
        'Skipped 1 row with no score in "score".',
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"where": ["kind=guard"]}, "line 5, .*--skip-empty"),
        ({"where": ["kind=Guard"]}, 'kept 0 of 5 rows.* it has "guard", "llm", "scan"'),
        ({"where": ["kind"]}, "COLUMN=VALUE"),
        ({"where": ["kind!=llm"]}, "COLUMN=VALUE"),
        ({"where": ["knid=llm"]}, '--where "knid" is not a column'),
        ({"where": ["id=d"], "skip_empty": True}, "no scores in it.*Skipped 1 row"),
        ({"skip_empty": True}, '"fast" is not a finite number'),
    ],
)
def test_a_choice_of_rows_that_cannot_work_says_why(refusal, flags, cause):
    assert re.search(cause, refusal(TRACES, **flags))


def test_every_way_of_writing_no_score_is_skipped(read):
    records = [{"id": "a"}, {"score": None, "chunks": [{"score": 9}]}, {"score": float("nan")}]
    table = read(lines([*records, {"score": "N/A"}, {"score": 0.5}]), skip_empty=True)
    assert (table.score.tolist(), table.notes[1][:14]) == ([0.5], "Skipped 4 rows")


def test_an_empty_cell_costs_only_its_own_detector_a_score(by_detector):
    found = by_detector(WIDE.replace("0.2", ""), score_column=["*"], skip_empty=True)
    assert found == BOTH | {"spam": {"b": 0.4}}


def test_a_category_that_first_appears_late_is_read_only_if_gaps_are_allowed(by_detector, refusal):
    content = '{"s": {"a": 1}}\n' * SHEET_ROWS + '{"s": {"a": 1, "b": 2}}'
    assert 'the first records have no "s.b"' in refusal(content, score_column=["s.*"])
    assert by_detector(content, score_column=["s.*"], skip_empty=True)["b"] == {SHEET_ROWS + 1: 2}


def test_a_detector_whose_scores_never_vary_is_pointed_out(read):
    [_, note] = read("a,b\n-1,1\n-1,2\n", score_column=["*"]).notes
    assert note.startswith('Every score is the same for "a": -1.')


def test_a_column_of_text_that_a_pattern_matches_can_be_left_out(by_detector, refusal):
    content = "hate,remarks\n0.5,checked\n"
    assert "--ignore" in refusal(content, score_column=["*"])
    assert by_detector(content, score_column=["*"], ignore=["remarks"]) == {"hate": {2: 0.5}}
