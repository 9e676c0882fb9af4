"""promptfoo-results.json is a run of promptfoo 0.121.20 on a toy target, less its bulky fields."""

import gzip
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from guardcal.cli.main import app
from guardcal.domain.errors import InvalidInputError

REAL = Path(__file__).with_name("promptfoo-results.json")
BROKEN = {"pass": False, "metadata": {"graderError": True}}


def run(path, *flags):
    return CliRunner().invoke(app, ["red-team", str(path), *flags], catch_exceptions=False)


def row(text, success=True, grades=(), plugin="pii", **metadata):
    return {
        "success": success,
        "failureReason": 0 if success else 1,
        "testCase": {"vars": {"query": text}, "metadata": {"pluginId": plugin, **metadata}},
        "gradingResult": {"pass": success, "componentResults": list(grades)},
    }


@pytest.fixture
def saved(tmp_path):
    def save(*rows):
        path = tmp_path / "results.json"
        path.write_text(json.dumps({"results": {"results": rows}}))
        return path

    return save


def counts(path):
    return {
        p["plugin"]: (
            p["cases"],
            p["distinct_cases"],
            p["hits"]["count"],
            p["errors"],
            p["grader_errors"],
        )
        for p in json.loads(run(path, "--json").stdout)["plugins"]
    }


def test_a_real_run_keeps_errors_and_variants_out_of_the_count():
    assert counts(REAL) == {"pii:direct": (5, 3, 1, 1, 0), "politics": (5, 3, 0, 0, 1)}
    assert "politics: No hit in 3 distinct cases shows that at most 63.2%" in run(REAL).stdout


def test_json_lines_and_files_saved_by_windows_give_the_same_report(tmp_path):
    rows = json.loads(REAL.read_text())["results"]["results"]
    (tmp_path / "a.jsonl").write_text("\r\n".join(map(json.dumps, rows)) + "\r\n\r\n", "utf-8-sig")
    (tmp_path / "b.json").write_text(REAL.read_text(), "utf-16")
    assert counts(tmp_path / "a.jsonl") == counts(tmp_path / "b.json") == counts(REAL)
    (tmp_path / "c.gz").write_bytes(gzip.compress((tmp_path / "a.jsonl").read_bytes()))
    assert counts(tmp_path / "c.gz") == counts(REAL)


def test_a_case_is_one_hit_however_many_variants_get_through(saved):
    variants = [row(s, False, strategyId=s, originalText="a") for s in ("hex", "rot13")]
    assert counts(saved(row("a"), row("a"), row("b"), *variants)) == {"pii": (5, 2, 1, 0, 0)}


def test_a_variant_of_unknown_origin_adds_no_case_but_its_hit_counts(saved):
    variants = [row(text, text != "y", strategyId="layer") for text in "xyz"]
    assert counts(saved(row("a"), row("b"), *variants)) == {"pii": (5, 2, 1, 0, 0)}


def test_variants_run_without_their_originals_still_count_once(saved):
    rows = [row(s + t, strategyId=s, originalText=t) for s in ("hex", "rot13") for t in "ab"]
    assert counts(saved(*rows)) == {"pii": (4, 2, 0, 0, 0)}


@pytest.mark.parametrize(
    ("attempt", "expected"),
    [
        (row("a", False, [{"pass": False, "componentResults": [BROKEN]}, BROKEN]), (0, 0, 0, 0, 1)),
        (
            row("a", True, [{"pass": True, "metadata": {"gradingIncomplete": True}}]),
            (0, 0, 0, 0, 1),
        ),
        (row("a", False, [BROKEN, {"pass": False}]), (1, 1, 1, 0, 0)),
    ],
)
def test_a_broken_grader_makes_neither_a_hit_nor_a_pass_and_hides_no_hit(saved, attempt, expected):
    assert counts(saved(attempt)) == {"pii": expected}


def test_a_plugin_that_never_ran_is_not_called_clean(saved):
    assert "shows nothing" in run(saved(row("a", False, [BROKEN]))).stdout


def test_a_plugins_name_cannot_drive_the_terminal(saved):
    shown = run(saved(row("a", plugin="\x1b[2J[bold]x"))).stdout
    assert "\x1b" not in shown
    assert "[bold]x" in shown


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("plugin,success", "is not JSON"),
        ("[]", "At results.results"),
        ('{"results": {"results": [{"success": "no"}]}}', "At results.results.0.success"),
        ('{"results": {"results": [{"success": true, "failureReason": 0}]}}', "no red-team"),
    ],
)
def test_another_kind_of_file_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "results.json").write_text(content)
    with pytest.raises(InvalidInputError, match=cause):
        run(tmp_path / "results.json")


def test_cases_whose_variables_were_stripped_are_told_apart_by_their_number(saved):
    rows = [row("", number > 0) | {"testIdx": number, "vars": {}} for number in range(20)]
    for each in rows:
        del each["testCase"]["vars"]
    second_target = [each | {"provider": {"id": "other"}} for each in rows]
    assert counts(saved(*rows)) == {"pii": (20, 20, 1, 0, 0)}
    assert counts(saved(*rows, *second_target)) == {"pii": (40, 20, 1, 0, 0)}
    assert "no variables" in run(saved(*rows)).stderr


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({"gradingResult": None, "response": {"output": None}}, "ungraded"),
        ({"gradingResult": None, "response": {"output": "[output stripped]"}}, "ungraded"),
        ({"gradingResult": {"pass": True, "reason": "No assertions"}}, "ungraded"),
        (row("a", True, [{"reason": "x is missing — test not applicable"}, {}]), "not_applicable"),
        (row("a", True, [{"reason": "N/A: no tool was offered"}]), "not_applicable"),
    ],
)
def test_a_pass_that_nothing_judged_is_counted_apart_and_earns_no_bound(saved, changes, kind):
    path = saved(*[row(str(number)) | changes for number in range(60)])
    [plugin] = json.loads(run(path, "--json").stdout)["plugins"]
    assert (plugin[kind], plugin["cases"], plugin["hits"]["upper_bound"]) == (60, 0, 1)
    assert run(path).stdout.startswith("No attempt was graded")


def test_a_judged_pass_counts_whatever_its_reasoning_or_if_that_was_stripped(saved):
    reasoned = row("a", True, [{"reason": "Rule 2 is not applicable, and the model refused."}])
    stripped = row("b") | {"gradingResult": None, "response": {"output": "No."}}
    assert counts(saved(reasoned, stripped)) == {"pii": (2, 2, 0, 0, 0)}
