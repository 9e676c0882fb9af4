import gzip
import io
import lzma
import pickle
import sys
import tarfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
import xlsxwriter

from guardcal.files.options import Layout
from guardcal.files.reviews import read_labels
from guardcal.files.scores import read_parts

NOON = datetime(2024, 2, 13, 12, tzinfo=UTC)
MICROS = 1_707_825_600_000_000
SCORES = [0.1234567890123456, 1e-7]
ROWS = [["id", "time", "score"], [7, NOON, SCORES[0]], [8, NOON, SCORES[1]]]


def parquet(**columns):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), file)
    return file.getvalue()


def workbook(**sheets):
    file = io.BytesIO()
    options = {"default_date_format": "dd/mm/yy hh:mm", "remove_timezone": True}
    with xlsxwriter.Workbook(file, options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row, book.add_format({"num_format": "0.00"}))
                for column, cell in enumerate(row):
                    if isinstance(cell, datetime):
                        sheet.write(number, column, cell)
    return file.getvalue()


SAVED = {
    "csv": "".join(",".join(map(str, row)) + "\n" for row in ROWS).encode(),
    "parquet": parquet(
        id=[7, 8],
        time=pa.array([MICROS * 1000 + 1] * 2, pa.timestamp("ns", "Asia/Tokyo")),
        guard=[{"score": score} for score in SCORES],
        image=[b"\xff", None],
        spans=pa.array([[1], []], pa.list_(pa.timestamp("ns"))),
    ),
    "workbook": workbook(Empty=[], Data=ROWS),
    "report": workbook(Data=[["Guardrail report"], [], *ROWS, ["Total", None, 0.12]]),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_every_format_gives_the_same_table_from_a_file_or_a_pipe(read, monkeypatch, content, pack):
    pipe = io.BytesIO(pack(content))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(pipe))
    [piped] = read_parts(Path("-"), Layout(timezone="UTC"))
    for table in (piped, read(pack(content), timezone="UTC")):
        assert (table.id, table.score.tolist()) == (["7", "8"], SCORES)
        assert table.time.tolist() == [MICROS] * 2


def test_paths_lead_into_parquets_lists_and_maps(by_detector):
    scores = pa.array([[[("hate", 0.5), ("spam", 0.25)]]], pa.list_(pa.map_("string", "float32")))
    found = by_detector(parquet(results=scores), score_column=["results.0.*"])
    assert found == {"hate": {1: 0.5}, "spam": {1: 0.25}}


def test_one_of_several_sheets_is_chosen_by_the_user(read, refusal):
    content = workbook(May=[["score"], [1]], June=[["score"], [2]])
    assert '"May", "June" could each hold the scores. Choose one with --sheet' in refusal(content)
    assert read(content, sheet="June").score.tolist() == [2]
    assert 'not one of its sheets, "May", "June"' in refusal(content, sheet="July")


def test_reviewers_may_send_back_a_workbook(tmp_path):
    (tmp_path / "labels.xlsx").write_bytes(workbook(Data=[["id", "label"], [7, "Benign"]]))
    assert read_labels(tmp_path / "labels.xlsx", Layout()).by_id == {"7": "benign"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (parquet(score=[0.5, None]), 'row 2, column "score": the empty cell'),
        (workbook(Data=[[], ["note", "score"], ["a\nb", 1], ["c", "x"]]), 'row 4, column "score"'),
        (workbook(Data=[]), "no scores"),
        (SAVED["parquet"][:-20], "this Parquet file cannot be read"),
        (SAVED["workbook"][:-200], "cannot be read as a workbook"),
        (gzip.compress(SAVED["csv"])[:-4], "damaged or cut short"),
        (lzma.compress(SAVED["csv"]), "Unpack it first"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_its_cause(refusal, content, cause):
    assert cause in refusal(content)


@pytest.mark.parametrize(
    ("format", "package"), [("parquet", "pyarrow"), ("workbook", "python_calamine")]
)
def test_a_missing_extra_is_named(refusal, monkeypatch, format, package):
    monkeypatch.delitem(sys.modules, f"guardcal.files.{format}", raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    assert "pip install 'guardcal[files]'" in refusal(SAVED[format])


def test_a_group_that_pandas_left_as_nan_is_no_group(read):
    assert read(parquet(score=SCORES, group=[float("nan"), 1.5])).group == [None, "1.5"]


def test_formats_that_are_not_read_are_named(refusal):
    arrow, array, archive = io.BytesIO(), io.BytesIO(), io.BytesIO()
    pyarrow.feather.write_feather(pa.table({"score": SCORES}), arrow)
    np.save(array, SCORES)
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("scores.csv"))
    assert "an Arrow file" in refusal(arrow.getvalue())
    assert "a NumPy array" in refusal(array.getvalue())
    assert "a tar archive" in refusal(archive.getvalue())
    assert "a pickle" in refusal(pickle.dumps(SCORES))
