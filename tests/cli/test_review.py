import csv

import pytest
from typer.testing import CliRunner

from guardcal.cli.main import app
from guardcal.domain.errors import GuardcalError
from guardcal.files.options import Layout
from guardcal.files.reviews import read_labels

IDS = ["r1", "42", "007", "'007", "123456789012345678", "1-2", "=1+1", "-5", " x ", "é,語", "id"]


@pytest.fixture
def review(stream, monkeypatch):
    monkeypatch.setenv("GUARDCAL_URL", stream.server.url)

    def run(command, *arguments):
        line = ["review", command, stream.source, *map(str, arguments)]
        return CliRunner().invoke(app, line, catch_exceptions=False)

    return run


def test_labels_survive_a_trip_through_a_spreadsheet(stream, review, tmp_path):
    stream.post([0.1])
    stream.call("PUT", "/pin", {"threshold": 0.5})
    stream.post([{"score": 0.9 * (id == "007"), "id": id, "tags": {"k": "@v"}} for id in IDS])
    form = tmp_path / "form.csv"
    review("sample", "--by", "k", "--output", form)
    with form.open(encoding="utf-8-sig", newline="") as file:
        _, *rows = csv.reader(file)
    assert {"r1", "42", "'007", "'123456789012345678", "'1-2", "'=1+1"} < {row[0] for row in rows}
    assert {(label, stratum) for _, label, stratum in rows} == {("", "'@v")}

    verdicts = {"'=1+1": "Attack ", "r1": ""}
    lines = [f"{id};{verdicts.get(id, 'benign')};{stratum}" for id, _, stratum in rows]
    form.write_text("\n".join(["Week 3;;", "ID;Label;Stratum", *lines]), encoding="utf-8-sig")
    output = review("submit", form).output
    assert "Stored 10 reviews; 1 changed a label.\nSkipped 1 row with no label." in output
    assert "1 of 9 reviewed benign scores had been flagged" in output
    assert [row["id"] for row in stream.scores() if row["label"] == "attack"] == ["=1+1"]

    with pytest.raises(GuardcalError, match="File exists"):
        review("sample", "--output", form)
    assert review("sample").stdout.split() == ["id,label", "r1,"]


def test_what_cannot_count_is_said(stream, review, tmp_path):
    stream.post([0.1])
    with pytest.raises(GuardcalError, match="has an id"):
        review("sample")
    stream.post([{"score": 0.1, "id": "a"}])
    assert "will not count in reviewed_fpr" in review("sample").stderr
    (form := tmp_path / "form.csv").write_text("id,label\na,benign\nb,benign\n")
    with pytest.raises(GuardcalError, match='no score for 1 id: "b"'):
        review("submit", form)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,label\na,benign\nb,maybe\n", 'line 3, column "label": "maybe"'),
        ("id,label\na,benign\na,attack\n", "line 3.*another label"),
        ("id,label\n,attack\n", "line 2.*not an id"),
        ("id,label\na,maybe\nid,label\nb,benign\n", "line 2"),
        ("id,label\na,\n", "no row has a label"),
        ("id,verdict\na,benign\n", 'must be called "label"'),
    ],
)
def test_a_doubtful_form_is_refused_by_its_line(tmp_path, content, cause):
    (form := tmp_path / "form.csv").write_text(content)
    with pytest.raises(GuardcalError, match=cause):
        read_labels(form, Layout())
