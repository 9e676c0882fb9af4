import csv
import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

from guardcal.cli.main import app
from guardcal.domain.errors import InvalidInputError
from tests.support.browser import FREEZE_PLOTS, Visit, chromium
from tests.support.needs import shared_data

HOSTILE = "</script><img src=x onerror=alert(1)>'\"[bold]"
NOTE_THE_PLOTS_WHEN_PRINTED = """addEventListener("beforeprint", () => {
  window.printed = Object.values(Chart.instances)
    .map((chart) => [chart.width, chart.data.datasets[0].borderColor]);
})"""


def run(*arguments, stdin=None):
    command = ["audit", *map(str, arguments)]
    return CliRunner().invoke(app, command, input=stdin, catch_exceptions=False).stdout


def scores_file(path, sign=1, detectors=("weak", "strong")):
    rng = np.random.default_rng(0)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Detector", "Source", "Label", "Score"])
        for detector, shift in zip(detectors, (1, 5), strict=True):
            for source in ("chat", "mail"):
                for label, mean in (("benign", 0), ("attack", shift)):
                    scores = sign * rng.normal(mean, 1, 60)
                    writer.writerows([detector, source, label, score] for score in scores)
    return path


def test_the_real_file_gets_a_verdict_in_plain_words():
    shown = run(shared_data("buried-injections.csv"))
    assert "WHICH DETECTOR TO TRUST\nTrust prompt-guard-2-86m most." in shown
    assert "WHAT THE DATA CANNOT SAY\n- That a threshold keeps the 2% budget." in shown
    assert "11 of 36 thresholds broke the budget, and 43 of 873" in shown
    assert "for prompt-guard-2-22m stand out from chance on travel" in shown
    assert "only 27 groups" in shown
    assert "for fmops-distilbert, but could flag 9.19% of benign traffic" in shown
    assert "65% [43-82%] 13/20" in shown


def test_flag_below_mirrors_the_thresholds_and_changes_nothing_else(tmp_path):
    above = json.loads(run(scores_file(tmp_path / "a.csv"), "--json"))
    below = run(scores_file(tmp_path / "b.csv", -1), "--json", "--flag=below", "--cutoff=-0.5")

    def mirrored(fields):
        negated = {name: -fields[name] for name in ("threshold", "cutoff") if name in fields}
        return fields | negated | ({"flag": "above"} if "flag" in fields else {})

    assert above["best"] == "strong"
    assert json.loads(below, object_hook=mirrored)["detectors"] == above["detectors"]


def test_a_bare_column_on_standard_input_gets_a_threshold_and_no_invented_audit():
    numbers = "\n".join(map(str, range(1, 501)))
    [audit] = json.loads(run("-", "--json", "--rule", "certified", stdin=numbers))["detectors"]
    assert (audit["calibrated"]["threshold"], audit["transfer"], audit["rules"]) == (
        496,
        None,
        None,
    )
    shown = run("-", stdin=numbers)
    assert "no score is labelled attack" in shown
    assert "cutoff of 0.5 clearly breaks the budget." in shown


def test_one_detector_can_be_chosen_and_a_wrong_name_lists_the_right_ones(tmp_path):
    path = scores_file(tmp_path / "a.csv")
    chosen = json.loads(run(path, "--detector", "weak", "--json"))
    assert [audit["detector"] for audit in chosen["detectors"]] == ["weak"]
    assert chosen["contents"][-1] == '--detector left out "strong".'
    with pytest.raises(InvalidInputError, match='It has "weak", "strong"'):
        run(path, "--detector", "waek")


def test_a_narrow_terminal_cuts_no_name_or_threshold_in_two(tmp_path, monkeypatch):
    path = scores_file(tmp_path / "a.csv", detectors=("weak", "a-detector-with-a-long-name"))
    best = json.loads(run(path, "--json"))["detectors"][0]
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "80")
    shown = re.sub(r"\x1b\[[\d;]*m", "", run(path))
    assert max(map(len, shown.splitlines())) <= 80
    assert re.search(rf"{best['detector']} +{best['calibrated']['threshold']!r}", shown)


def test_the_report_never_overwrites_the_scores(tmp_path):
    path = scores_file(tmp_path / "a.csv")
    before = path.read_bytes()
    with pytest.raises(InvalidInputError, match="would overwrite"):
        run(path, "--html", path)
    assert path.read_bytes() == before


def test_the_page_draws_its_plots_offline_and_keeps_names_as_text(tmp_path):
    report = tmp_path / "report.html"
    run(scores_file(tmp_path / "a.csv", detectors=("weak", HOSTILE)), "--html", report)
    with chromium() as browser, Visit(browser, report.as_uri()) as visit:
        page = visit.page
        plotted = page.evaluate(
            "Object.values(Chart.instances).map(chart => chart.data.datasets[0].data[0].name)"
        )
        assert plotted == [HOSTILE] * 4
        assert f"Trust {HOSTILE} most." in page.inner_text(".verdict")
        # The page must fit even before its plots are redrawn.
        page.evaluate(FREEZE_PLOTS)
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        cut = "[...document.querySelectorAll('.scroll')].filter(t => t.scrollWidth > t.clientWidth)"
        assert page.evaluate(cut) == []
        assert (visit.faults, visit.outside, page.locator("img").count()) == ([], [], 0)


def test_paper_cuts_nothing_whatever_the_window(tmp_path):
    report = tmp_path / "report.html"
    run(scores_file(tmp_path / "a.csv", detectors=("weak", "long_name" * 10)), "--html", report)
    beyond = """[...document.querySelectorAll('td, canvas')]
        .filter(e => e.getBoundingClientRect().right > innerWidth || e.scrollWidth > e.clientWidth)
        .map(e => e.outerHTML)"""
    narrow = {"width": 360, "height": 800}
    with chromium() as browser, Visit(browser, report.as_uri(), viewport=narrow) as visit:
        visit.page.emulate_media(color_scheme="dark")
        visit.page.evaluate(NOTE_THE_PLOTS_WHEN_PRINTED)
        visit.page.pdf()
        assert visit.page.evaluate("printed") == [[640, "#1f62c4"]] * 4
        assert visit.page.evaluate("document.documentElement.scrollWidth") <= 360
        visit.page.emulate_media(media="print")
        # A4 less margins of 2 cm.
        visit.page.set_viewport_size({"width": 642, "height": 970})
        assert visit.page.locator("thead").first.is_visible()
        assert visit.page.evaluate(beyond) == []


def test_one_bad_topic_is_found_among_real_scores():
    found = json.loads(run(shared_data("profanity-de.csv"), "--source-column", "topic", "--json"))
    transfer = found["detectors"][0]["transfer"]
    assert (transfer["permutation_p"], transfer["standout"]["count"]) == (1, 34)
    assert transfer["standout_p"] < 1e-40
    assert "34 of 36" in found["statement"]


def test_the_report_says_what_it_covers_and_which_columns_it_left_out(tmp_path):
    content = "source,label,score,lang\na,benign,1,de\na,attack,2,de\nb,benign,3,en\n"
    run("-", "--html", tmp_path / "report.html", stdin=content)
    for shown in (run("-", stdin=content), (tmp_path / "report.html").read_text()):
        assert "2 benign scores and 1 attack score, from 1 detector and 2 sources: a and b" in shown
        assert "no attacks on b" in shown
        assert re.search("Not used: .*lang", shown)


def test_placeholder_scores_get_no_threshold():
    shown = run("-", stdin="-1\n" * 200)
    assert "WHICH THRESHOLD TO USE\nEvery score is the same: -1." in shown
    assert "at most" not in shown
