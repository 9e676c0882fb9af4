import csv
import io
import json

import pytest

from guardcal.text.spreadsheets import escape_cell


def test_columns_are_found_by_name_and_others_kept_as_tags(read):
    table = read(
        "SOURCE,Detector,Label,requestId,Observed At,Group,Score,Lang\n"
        "chat,guard v2, Attack ,007,1970-01-01T00:00:01Z,u1,0.5,de\n"
        "mail,guard v2,benign,,1970-01-01T00:00:02Z,,0.25,\n",
        tag=["lang"],
    )
    assert (table.source, table.detector) == (["chat", "mail"], ["guard v2"] * 2)
    assert (table.id, table.group) == (["007", None], ["u1", None])
    assert (table.attack.tolist(), table.time.tolist()) == ([True, False], [1_000_000, 2_000_000])
    assert table.tags == [{"lang": "de"}, {}]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ("hate_score,spam_score\n0.1,0.5\n", {"score_column": ["Spam Score"]}),
        ("score,score\n0.1,0.5\n", {"score_column": ["2"]}),
        ("ms,toxicity\n12,0.5\n", {"score_column": ["toxicity"]}),
        ("a,0.5\n", {"score_column": ["2"]}),
        ('[{"scores": {"hate": 0.1, "spam": 0.5}}]', {"score_column": ["scores.spam"]}),
    ],
)
def test_an_unclear_score_column_waits_for_the_flag(read, refusal, content, flags):
    assert "--score-column" in refusal(content)
    assert read(content, **flags).score.tolist() == [0.5]


def test_a_flag_that_names_no_column_lists_those_there_are(refusal):
    message = refusal("user,score\na,1\n", group_column="usr")
    assert '--group-column "usr" is not a column. The columns are "user", "score"' in message


def test_other_labels_are_explained_by_the_user(read, refusal):
    content = "label,score\n0,0.1\n1,0.9\n,0.2\n"
    assert '--attack-label "0"' in refusal(content)
    assert "line 4" in refusal(content, benign_label=["0"], attack_label=["1"])
    table = read(content, benign_label=["0", ""], attack_label=["1"])
    assert table.attack.tolist() == [False, True, False]
    assert not read(content, ignore=["label"]).attack.any()
    assert "cannot mean benign and attack" in refusal(content, attack_label=["Benign"])


def test_a_request_body_keeps_its_labels(read):
    mixed = '{"scores": [0.1, {"score": 0.9, "label": "attack"}]}'
    assert read(mixed).attack.tolist() == [False, True]
    assert read('{"label": "attack", "scores": [0.8, 0.9]}').attack.tolist() == [True, True]


def test_several_models_are_not_pooled_unasked(read, refusal):
    content = "model,score\na,0.1\nb,7\n"
    assert '--detector-column "model"' in refusal(content)
    assert read(content, detector_column="model").detector == ["a", "b"]
    assert read(content, ignore=["model"]).detector == [None, None]
    assert len(read("model,score\na,0.1\na,7\n")) == 2


def test_a_row_with_no_source_is_refused(refusal):
    assert 'line 3, column "source": the empty cell' in refusal("source,score\na,1\n,2\n")


def test_tags_that_are_not_an_object_can_be_kept_as_one(read, refusal):
    content = "tags,score\nred blue,1\n"
    assert "--tag tags" in refusal(content)
    assert read(content, tag=["tags"]).tags == [{"tags": "red blue"}]


def test_an_export_gives_back_its_text_exactly_and_other_files_are_not_unescaped(read):
    texts = ["=1+1", "'=1", " padded ", "-5", 'a,"b"\r\nc', "'plain"]
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(
        ["score", "label", "observed_at", "id", "group", "flagged", "late", "seq", "tags"]
    )
    for text in texts:
        cell = escape_cell(text)
        writer.writerow([-1.5, "benign", "", cell, cell, "", False, 1, json.dumps({text: text})])
    table = read(file.getvalue())
    assert table.id == table.group == texts
    assert table.tags == [{text: text} for text in texts]
    assert read("id,score\n'=1,2\n").id == ["'=1"]


def test_a_refusal_shows_control_codes_as_text(refusal):
    assert r'"\x1b[2J\nx"' in refusal('id,score\na,1\nb,"\x1b[2J\nx"\n')
