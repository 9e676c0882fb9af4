import html
import re

import numpy as np
import pytest

from tests.support.pages import overview_of, page_of, paste, plots, points, text_of
from tests.support.panels import RemotePanel, correlated
from tests.support.server import eventually


def value_in(point):
    return float(point["tip"].split()[1].rstrip(",").replace("\N{MINUS SIGN}", "-"))


def test_each_level_has_its_own_rate_and_a_bad_pin_on_one_needs_attention(site, source):
    stream = site.stream(source)
    stream.set_policy(levels={"log": 0.2, "block": 0.001})
    log = stream.post(range(1, 501))["levels"]["log"]["threshold"]
    stream.post(np.random.default_rng(0).permutation(np.arange(0.5, 500, 5)))
    levels = text_of(page_of(stream), "section", "levels")
    assert re.search(r"block Warming up Budget 0.1% None 600 of 2,995 .* log Certified", levels)
    assert f" {int((np.arange(0.5, 500, 5) > log).sum())}% (" in levels
    assert "none needs attention" in overview_of(stream)

    stream.call("PUT", "/pin", {"threshold": 250}, level="log")
    page = page_of(stream)
    assert "50% (46-54%) Over the 20% budget" in text_of(page, "section", "levels")
    assert "Pinned the threshold of level log at 250" in text_of(page, "section", "changes")
    listed = overview_of(stream, show="attention")
    assert re.search("Pin over budget .* log: 250 pinned .* log: Over the 20% budget", listed)


def test_a_preview_refuses_the_pins_that_the_api_refuses(site, source):
    stream, panel = site.stream(source), RemotePanel(site, source, {"a": 1})
    stream.set_policy(levels={"log": 0.2})
    stream.post(range(1, 501))
    panel.post([[0.1]])
    for query, status, says in (
        ({"level": "log"}, 409, "is looser than the main threshold"),
        ({"level": "other"}, 404, "has no level other"),
        ({"detector": panel.detector}, 409, "cannot be pinned"),
    ):
        reply = site.http.get(f"/streams/{source}/pin", params={"threshold": 900, **query})
        assert (reply.status_code, says in reply.text) == (status, True)
        assert 'id="preview"' not in reply.text


def test_a_panels_plots_are_of_one_member_in_its_own_scale(site, source):
    site.stream(source, "safety").set_policy(flag="below")
    panel = RemotePanel(site, source, {"abuse": 1, "safety": 1})
    rows = correlated(np.random.default_rng(0), 600, 2) + np.array([10, 50])
    served = panel.post(rows, tags=[{"half": "ab"[i % 2]} for i in range(600)])["thresholds"]
    flagged = {"abuse": rows[:, 0] > served["abuse"], "safety": rows[:, 1] < served["safety"]}
    for place, (member, flag) in enumerate((("abuse", "above"), ("safety", "below"))):
        drawn = plots(page := page_of(panel, member=member))
        [median], [threshold] = (points(drawn["quantiles"], s) for s in ("median", "threshold"))
        assert value_in(median) == pytest.approx(np.median(rows[:, place]), abs=0.02)
        assert value_in(threshold) == pytest.approx(served[member], abs=0.01)
        assert drawn["distribution"]["cutoff"]["flag"] == flag
    either = flagged["abuse"] | flagged["safety"]
    counts = re.findall(r"(\d+) of 300", text_of(page, "section", "strata"))
    assert sorted(map(int, counts)) == sorted([either[::2].sum(), either[1::2].sum()])
    # The hourly totals hold how many members flagged each request, which is no one's score.
    assert points(plots(page_of(panel, days=1))["quantiles"], "median") == []
    assert "One for each of 2 members" in overview_of(panel)
    assert f"{served['safety']:.4g}" in text_of(page_of(panel, "/versions"), "ul")
    other = site.http.get(f"/streams/{source}", params={"detector": panel.detector, "member": "x"})
    assert other.status_code == 404


def test_a_stuck_member_is_shown_first_and_the_panels_rates_are_withheld(site, source):
    panel, rng = RemotePanel(site, source, {"a": 1, "b": 1}), np.random.default_rng(0)
    panel.post(correlated(rng, 2_200, 2))
    outage = correlated(rng, 200, 2) * np.array([1, 0])
    assert panel.post(outage, tags=[{"t": "x"}] * 200)["alerts"] == ["stuck"]
    assert "The window needs 36 more" in text_of(page_of(panel, "/accept"), "form", "preview")
    page = page_of(panel)
    assert "Measured FPR Withheld" in text_of(page, "dl")
    members = text_of(page, "section", "members")
    assert re.search("b Stuck Weight .* Paused a Weight .* Stable", members)
    assert text_of(page, "section", "comparison").startswith("Baseline and now b")
    assert "Left out: 200 scores" in text_of(page, "section", "strata")


def test_the_commands_on_a_new_panels_page_fill_it(site, source, tmp_path, monkeypatch):
    panel = RemotePanel(site, source, {"it's": 1, "b": 1})
    panel.post([[0.1, 0.2]])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scores.csv").write_text("id,b,it's\n1,0.3,0.4\n2,0.5,0.6\n")
    for command in re.findall("<pre>(.*?)</pre>", page_of(panel), re.DOTALL)[:2]:
        paste(html.unescape(re.sub("<[^>]*>", "", command)))
    assert eventually(lambda: "4 of 236 requests" in page_of(panel))
