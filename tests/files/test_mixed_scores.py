"""What is not one detector's score on benign traffic is never silently read as that."""

import json
import random

import pytest

from guardcal.files.sheet import SHEET_ROWS

LOW, HIGH, ANY = (0, 0.1), (0.5, 1), (0, 1)


def long_layout(column, each=100, **ranges):
    draw = random.Random(0).uniform
    rows = (f"{value},{draw(*ends)}\n" for value, ends in ranges.items() for _ in range(each))
    return f"{column},value\n" + "".join(rows)


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("column", "each"), [("name", 20), ("eval.key", 100), ("variable", SHEET_ROWS + 1)]
)
def test_metrics_that_share_no_request_are_refused_by_their_scales(read, refusal, column, each):
    content = long_layout(column, each, injection=LOW, helpfulness=HIGH)
    assert f'--where "{column}=injection"' in refusal(content)
    assert len(read(content, where=[f"{column}=injection"])) == each


@pytest.mark.parametrize(("column", "second"), [("topic", HIGH), ("name", LOW)])
def test_one_sign_alone_is_a_warning_that_a_tag_ends(read, column, second):
    content = long_layout(column, a=LOW, b=second)
    assert len(table := read(content)) == 200
    assert f'--detector-column "{column}"' in table.notes[1]
    assert len(read(content, tag=[column]).notes) == 1


@pytest.mark.parametrize(
    "content",
    [
        long_layout("topic", 20, **{f"topic {i}": ANY for i in range(100)}),
        long_layout("flagged", false=LOW, true=HIGH),
        long_layout("prediction", benign=LOW, attack=HIGH),
        long_layout("label,kind", **{"benign,chat": LOW, "attack,jailbreak": HIGH}),
        long_layout("source,name", **{"a,x": LOW, "b,y": HIGH}),
    ],
    ids=["topics", "verdicts", "predictions", "attacks", "sources"],
)
def test_ordinary_columns_get_no_warning(read, content):
    assert len(read(content).notes) == 1


def test_attacks_under_another_heading_are_not_silently_benign(read, refusal):
    content = long_layout("type", benign=ANY, attack=ANY)
    assert '--label-column "type"' in refusal(content)
    assert read(content, label_column="type").attack.sum() == 100
    assert "--label-column" in read(long_layout("is_bad", no=LOW, yes=HIGH)).notes[1]


def test_a_label_and_a_time_beside_a_list_hold_for_its_scores(read):
    table = read(
        lines({"is_attack": i == 1, "ts": 1707825600 + i, "out": [{"score": i}]} for i in range(2)),
        attack_label=["true"],
        benign_label=["false"],
    )
    assert table.attack.tolist() == [False, True]
    assert table.time.tolist() == [1707825600_000000, 1707825601_000000]


RISKS = [0.125, 0.25, 0.75, 0.0625]
CLASSES = [[{"label": "OK", "score": 1 - p}, {"label": "BAD", "score": p}] for p in RISKS]


def test_the_probabilities_of_every_class_are_not_pooled(read, refusal):
    bare = lines([1 - p, p] for p in RISKS)
    assert "add up to 1" in refusal(bare)
    assert read(bare, score_column=["score.1"]).score.tolist() == RISKS
    assert "add up to 1" in refusal(lines(CLASSES), benign_label=["ok"], attack_label=["bad"])
    assert read(lines(CLASSES), where=["label=BAD"], ignore=["label"]).score.tolist() == RISKS


def test_a_list_whose_order_varies_is_read_by_name(read, refusal, by_detector):
    content = lines({"out": sorted(both, key=lambda c: -c["score"])} for both in CLASSES)
    assert "order varies" in refusal(content, score_column=["out.1.score"])
    assert read(content, score_column=["out.BAD.score"]).score.tolist() == RISKS
    assert list(by_detector(content, score_column=["out.*.score"])["BAD"].values()) == RISKS
    told = by_detector(content, score_column=["out.0.score"], detector_column="out.0.label")
    assert told["BAD"] == {3: 0.75}


def test_a_score_column_of_objects_is_refused_with_its_paths(refusal):
    assert '"scores.hate"' in refusal('id,scores\na,"{""hate"": 0.1}"\n')


def test_a_total_with_no_word_beside_it_is_refused(read, refusal):
    rows = "id,score\n" + "".join(f"{i},0.5\n" for i in range(20))
    assert 'line 22: "10" stands alone' in refusal(rows + ",10\n")
    assert len(read(rows + ",0.5\n,0.25\n")) == 22


def test_empty_cells_in_the_only_column_are_counted(read):
    assert read('score\n1\n""\n2\n\n3\n""\n').notes[1:] == ["Skipped 1 row with no score."]


def test_minus_one_is_doubted_only_where_no_other_score_is_negative(read):
    assert "2 scores as -1" in read("score\n-1\n0.5\n-1\n").notes[1]
    assert read("score\n-1\n0.5\n-0.5\n").notes[1:] == []
