import csv
import io
import json
import random
from pathlib import Path

import pytest

from guardcal.domain.errors import InvalidInputError
from guardcal.files import json_files
from guardcal.files.options import Layout
from guardcal.files.scores import read_parts
from guardcal.files.sheet import SHEET_ROWS

SAVED = {
    "csv": "id,score\na,0.25\nb,0.5\n",
    "bom and crlf": "\ufeffid,score\r\na,0.25\r\nb,0.5\r\n",
    "old mac": "id,score\ra,0.25\rb,0.5",
    "tsv": "id\tscore\na\t0.25\nb\t0.5\n",
    "pipes": "id|score\na|0.25\nb|0.5\n",
    "a comma in a name": "Score, raw;id\n0,25;a\n0,5;b\n",
    "other marks in a name": 'id,"a;b",c|d,score\na,x;y,1,0.25\nb,,2,0.5\n',
    "summary above": "Mean score,0.375\nMax score,0.5\n\nid,score\na,0.25\nb,0.5\n",
    "prompt like a table": 'id,prompt,score\na,"\nscore\n7\n",0.25\nb,,0.5\n',
    "prompts about scores": 'id,prompt,score\na,"what\nscore\nis it",0.25\nb,my score,0.5\n',
    "semicolons and decimal commas": "id;score\na;0,25\nb;0,5\n",
    "quoted decimal commas": 'id,score\na,"0,25"\nb,"0,5"\n',
    "excel's sep line": "sep=;\nid;score\na;0,25\nb;0,5\n",
    "header in other words": " Request ID , Risk Score (0-1) \n a , 0.25\n b , 0.5\n",
    "title": 'Guardrail score, 5" report\n\nid,score\na,0.25\nb,0.5\n',
    "padded title": "Score;;\nExported;2024;\n;;\nid;score;\na;0,25;\nb;0,5;\n;;\n",
    "blank rows": "\nid,score\n\na,0.25\n,\n   \nb,0.5\n\n",
    "trailing separators": "id,score\na,0.25,\nb,0.5,\n",
    "pandas index": ",id,score\n0,a,0.25\n1,b,0.5\n",
    "total row": "id,score\na,0.25\nb,0.5\nTotal,0.75\nAverage:,0.375\n",
    "statistics": "id,score\na,0.25\nb,0.5\nMedian,0.375\nStd dev,0.18\nN,2\n",
    "subtotals": "id,k,score\na,x,0.25\n,x Total,0.25\nb,y,0.5\n,y Total,0.5\n,Grand Total,0.75\n",
    "pandas split": '{"columns": ["id", "score"], "index": [0, 1], "data": [["a",0.25],["b",0.5]]}',
    "search": '{"hits":{"max_score":9,"hits":[{"id":"a","score":0.25},{"id":"b","score":0.5}]}}',
    "id beside a list": '{"id":"a","out":[{"score":0.25}]}\n{"id":"b","out":[{"score":0.5}]}',
    "beside its threshold": "id,score_threshold,risk_score\na,0.9,0.25\nb,0.9,0.5\n",
    "joined files": "id,score\na,0.25\nid,score\nb,0.5\n",
    "long prompts": f'id,prompt,score\na,"{"x" * 200_000}",0.25\nb,"one\n""two"",3",0.5\n',
    "json lines": '{"id": "a", "score": 0.25}\n\n{"score": "0.5", "id": "b"}\n',
    "json array": '[{"id": "a", "score": 0.25},\n{"id": "b", "score": 5e-1}]',
    "jq output": '{\n "id": "a",\n "score": 0.25\n}\n{\n "id": "b",\n "score": 0.5\n}\n',
    "wrapped": '{"mean_score": 0.375, "rows": [{"id":"a","score":0.25}, {"id":"b","score":0.5}]}',
    "nested": '[{"id": "a", "guard": {"score": 0.25}}, {"id": "b", "guard": {"score": 0.5}}]',
    "records with lists": '{"id":"a","score":0.25,"chunks":[{"score":9}]}\n{"id":"b","score":0.5}',
    "lists as columns": '{"id": ["a", "b"], "score": [0.25, 0.5]}',
    "pandas json": '{"id": {"0": "a", "1": "b"}, "score": {"0": 0.25, "1": 0.5}}',
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    table = read(content)
    assert (table.id, table.score.tolist()) == (["a", "b"], [0.25, 0.5])


def test_no_prompt_or_title_changes_what_is_read(read):
    rng = random.Random(0)
    words = ["score", "my score", "7", "0.5", ",", ";", "|", "\t", '"', "'", "\n", " ", "hi"]
    for _ in range(100):
        names, delimiter = rng.sample(["id", "prompt", "score"], 3), rng.choice(",;|\t")
        mark, scores = rng.choice(".,"), [rng.random() for _ in range(4)]
        file = io.StringIO()
        file.write(rng.choice(["", "Scores\n", "Score report; week 3, all\n\n", "rows,4\n"]))
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.DictWriter(file, names, delimiter=delimiter, quoting=quoting)
        writer.writeheader()
        for id, score in enumerate(scores):
            prompt = "".join(rng.choices(words, k=rng.randrange(6)))
            writer.writerow({"id": id, "prompt": prompt, "score": str(score).replace(".", mark)})
        table = read(file.getvalue())
        assert (table.id, table.score.tolist()) == (list("0123"), scores), file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "0.25\n0.5\n",
        "0,25\n0,5\n",
        "0.25,\n0.5,\n",
        "0,25;\n0,5;\n",
        '"0,25"\n"0,5"\n',
        "Risk score\n0,25\n0,5\n",
        "score\n0,25\n0,5\n",
        "toxicity\n0.25\n\n0.5\n",
        "Last week, all traffic\n\nScore\n0.25\n0.5",
        "[0.25, 0.5]",
        '{"scores": [0.25, {"score": 0.5}]}',
    ],
)
def test_a_bare_column_needs_no_flags(read, content):
    assert read(content).score.tolist() == [0.25, 0.5]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no scores"),
        ("id,score\n", "no scores"),
        ("[]", "no scores"),
        ("[{}]", "item 1 has no score"),
        ("NaN\n0.5\n", 'line 1, column "1": "NaN" is not a finite number'),
        ("about 0.25\n0.5\n", 'line 1, column "1": "about 0.25"'),
        ("id,score\na,\nid,score\nb,0.5\n", 'line 2, column "score": the empty cell'),
        (",,\n", "no scores"),
        (",\nx\n", "line 2"),
        ("#DIV/0!\n0.5\n", "line 1"),
        ("id,score\na,0,25\n", 'line 2: "a,0,25" has 3 cells, but the header on line 1 has 2'),
        ("score,id\n0.25,a\n0.1", 'line 3: "0.1" has 1 cell'),
        ('id,score\n"a,0.25\nb,0.5\n', "line 2: a quote is not closed"),
        ('id,score\n"a\nb",0.25\nc,oops\n', 'line 4, column "score": "oops"'),
        ('{"score": 1}\n{"score": 2}\n{"sco', "line 3, character 2: not valid JSON"),
        ('// scores\n{"score": 1}\n', "line 1, character 1: not valid JSON"),
        ('{"score": 1}\n{"score": 2, "score": 3}\n', 'line 2 has the key "score" twice'),
        ('{"score": 1}\n{"id": "a"}\n', "line 2"),
        ("[0.5, true]", 'item 2, column "score": "true"'),
        ("[0.5, null]", "item 2"),
        ('{"good": [{"score": 1}], "bad": [{"score": 2}]}', '"good", "bad" could each hold'),
        ('{"id": ["a"], "score": [1, 2]}', "differ in length"),
        ("[" * 100_000, "nested too deeply"),
        (b"PK\x03\x04\x14\x00\xff\xfe", "cannot be read as a workbook"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_broken_file_is_refused_with_its_place_and_cause(refusal, content, cause):
    assert cause in refusal(content)


def test_whatever_is_skipped_or_doubtful_is_reported(read):
    assert read("Report\nid,score,ms\na,1,7\nSum,1,7\n").notes == [
        'Read score from "score", id from "id". Not used: "ms".',
        "Skipped 1 line above the table.",
        'Skipped line 4, the "Sum" row.',
    ]
    assert "pandas" in read("0\n-6.5\n-7.25\n").notes[1]


def test_another_delimiter_is_named_by_the_user(read, refusal):
    content = "id   score\na    0.25\n"
    assert "--delimiter" in refusal(content)
    assert read(content, delimiter=" ").id == ["a"]
    assert "one character" in refusal(content, delimiter="tab")


def test_a_value_that_only_sounds_like_a_total_is_kept(read):
    assert read("topic,score\nmean,1\nart,2\nmean,3\n").score.tolist() == [1, 2, 3]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_by_the_user(read, refusal, encoding):
    content = "group,score\nZoë,0.5\n".encode(encoding)
    assert "--encoding" in refusal(content)
    assert read(content, encoding=encoding).group == ["Zoë"]
    assert "not a text encoding" in refusal(content, encoding="zip")


def test_standard_input_is_read_like_a_file(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbfscore\r\n0,5\r\n")))
    [table] = read_parts(Path("-"), Layout())
    assert table.score.tolist() == [0.5]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInputError, match=r"gone\.csv: cannot be opened"):
        next(read_parts(tmp_path / "gone.csv", Layout()))


def test_a_json_document_past_the_limit_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(json_files, "MAX_DOCUMENT_CHARACTERS", 10)
    assert "JSON Lines" in refusal(json.dumps([0.5] * 9))


def test_a_key_that_first_appears_late_is_read_unless_every_row_needs_it(read, refusal):
    start = '{"score": 1}\n' * SHEET_ROWS
    assert read(start + '{"group": "g", "score": 2}').group[-2:] == [None, "g"]
    assert 'no "detector"' in refusal(start + '{"detector": "d", "score": 2}')
