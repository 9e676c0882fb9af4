"""Where a figure would mislead, the pages mark it, withhold it, or give the one that matters."""

import html
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.support.pages import overview_of, page_of, plots, points, text_of
from tests.support.simulate import benign


def test_no_figure_comes_from_a_censored_feed_even_once_it_is_mended(site, source):
    stream, rng = site.stream(source), np.random.default_rng(0)
    record = stream.post(benign(rng, 600), tags={"language": "de"})
    while "censored_feed" not in record["alerts"]:
        scores = benign(rng, 300)
        record = stream.post(scores[scores <= record["threshold"]], tags={"language": "de"})
    scores = benign(rng, 3_000)
    stream.post(scores[scores <= record["threshold"]], tags={"language": "de"})
    page = page_of(stream)
    assert "Measured FPR Withheld" in text_of(page, "dl")
    assert text_of(page, "section", "comparison").count("Withheld Paused") == 2
    assert "No alert" not in page
    assert not re.search(r"\b0% \(", text_of(page, "main"))
    assert "fpr" not in plots(page)
    assert [why for _, _, why in plots(page)["quantiles"]["withheld"]] == ["Censored"]
    assert "Withheld: censored feed Paused" in overview_of(stream)
    assert "really posts every score" in page_of(stream, "/accept")
    assert stream.get("/drift")["paused_by"] == "censored_feed"

    while "censored_feed" in stream.post(benign(rng, 100), tags={"language": "de"})["alerts"]:
        pass
    stream.post(benign(rng, 200), tags={"language": "de"})
    whole, page = stream.get("/interval"), page_of(stream)
    assert whole["measured_fpr"]["high"] < 0.02
    assert whole["distorted_by"] == ["censored_feed"]
    for text in (text_of(page, "dl"), overview_of(stream)):
        assert "since the feed was mended" in text
        assert "Within" not in text
    tile = re.search(r"(\d+) of (\d+) scores flagged since", text_of(page, "dl"))
    assert 200 <= int(tile[2]) < 300
    assert f"{tile[1]} of {tile[2]}" in text_of(page, "section", "strata")
    assert f"Now, the last {tile[2]}" in page


@pytest.mark.parametrize(
    ("pin", "says"), [(300, "40% (36-44%) Over the 2% budget"), (600, "may catch nothing")]
)
def test_a_pin_is_judged_by_what_it_would_flag(site, source, pin, says):
    stream = site.stream(source)
    stream.post(range(1, 501))
    stream.call("PUT", "/pin", {"threshold": pin})
    assert says in text_of(page_of(stream), "dl")
    assert says in overview_of(stream, show="attention")


def test_a_stuck_detector_shows_no_recall_and_no_healthy_present(site, source):
    stream, rng = site.stream(source), np.random.default_rng(0)
    stream.post([1.0] * 30, label="attack")
    stream.post(benign(rng, 2_500))
    assert "30 of 30 stored attacks caught" in text_of(page_of(stream), "dl")
    assert stream.post([0.0] * 300)["alerts"] == ["stuck"]
    page = page_of(stream)
    assert "Recall Withheld" in text_of(page, "dl")
    assert "Before it stuck, the last" in text_of(page, "section", "comparison")


def test_a_removal_says_that_it_would_take_stored_attacks(site, source):
    stream = site.stream(source)
    stream.post(range(200))
    stream.post([500.0] * 3, group="red")
    assert "That includes" not in page_of(stream, "/remove", group="red")
    stream.post([500.0] * 2, group="red", label="attack")
    preview = text_of(page_of(stream, "/remove", group="red"), "form", "preview")
    assert re.search("5 scores of the group red .* includes 2 stored attacks", preview)


def test_a_new_stream_has_none_of_the_history_of_the_one_whose_name_it_took(stream):
    stream.post([1.0] * 200)
    stream.call("PUT", "/pin", {"threshold": 2})
    assert re.search("Pinned the threshold.*Blind", text_of(page_of(stream), "section", "changes"))
    stream.call("DELETE", "")
    stream.post([0.1])
    history = text_of(page_of(stream), "section", "changes")
    assert history == "Recent changes No one has changed this stream. Recent alerts None has fired."


def test_the_value_with_most_flags_is_shown_beside_the_highest_rates(site, source):
    stream = site.stream(source)
    stream.post(np.linspace(0, 1, 300))
    stream.call("PUT", "/pin", {"threshold": 2})
    counts = {"en": (30, 790)} | {f"l{flagged}": (flagged, 30) for flagged in range(3, 10)}
    stream.post(
        {"score": 3 * (i < flagged) + i / 1_000, "tags": {"language": language}}
        for language, (flagged, total) in counts.items()
        for i in range(total)
    )
    shown = text_of(page_of(stream), "section", "strata")
    assert re.search(r"l9 highest rate 30% .* en most flags 3.8% .* See all 8", shown)
    every = page_of(stream, "/tags", tag="language")
    assert sorted(re.findall(r'scope="row">(\w+)', every)) == sorted(counts)


def test_an_import_is_broken_down_by_its_window_and_marked_as_selected(site, source):
    stream = site.stream(source)
    stream.post({"score": s, "tags": {"topic": "ab"[s > 400]}} for s in range(1, 501))
    shown = text_of(page_of(stream), "section", "strata")
    assert re.search("Selected, not measured.* b .* 4% .* 4 of 100 a 0% .* 0 of 400", shown)


def test_a_spike_says_how_far_it_went_and_that_it_is_back(site, source):
    stream, rng = site.stream(source), np.random.default_rng(1)
    for count, level in ((3_000, 10), (500, 20), (2_000, 10)):
        stream.post_in(1_000, rng.normal(level, 1, count))
    drift = stream.get("/drift")
    assert drift["median"]["back"]
    assert drift["spikes"]["median"] == pytest.approx({"value": 20, "ratio": 2}, rel=0.03)
    page = text_of(page_of(stream), "main")
    assert re.search(r"Median spiked, now back .* reached [\d.]+, 2 times its baseline", page)
    assert "Rose" not in page
    assert "Median spiked, now back" in overview_of(stream)


def test_every_way_in_leads_somewhere(site, source):
    for detector in ("one", "two"):
        site.stream(source, detector).post(np.linspace(0, 0.1, 200))
    site.stream(f"{source}-b", "only").post([0.1])
    site.stream(f"{source}-c").post([0.1])

    def opened(path):
        reply = site.http.get(path, headers={"Accept": "text/html"}, follow_redirects=True)
        links = re.findall(rf'href="[./]*(/streams/{source}[^"#/]*)"', html.unescape(reply.text))
        return reply.status_code, text_of(reply.text, "main"), links

    both = [f"/streams/{source}?detector={detector}" for detector in ("one", "two")]
    assert opened(f"/streams/{source}")[::2] == (200, both)
    assert opened(f"/streams/{source}?detector=three")[::2] == (404, both)
    assert "Detector only" in opened(f"/streams/{source}-b")[1]
    assert opened(f"/?q={source}+default")[2] == [f"/streams/{source}-c"]
    assert "See the 4 streams that match" in opened(f"/?q={source}&show=attention")[1]
    assert opened("/streams")[1].startswith("Sources")
    assert opened("/nowhere")[:2] == (
        404,
        "Not Found There is no page at this address. See all sources",
    )


def test_the_timeline_by_time_has_each_hour_in_its_place(stream):
    rng, now = np.random.default_rng(0), datetime.now(UTC)
    start = now.replace(minute=0, second=0, microsecond=0) - timedelta(hours=48)
    hours = {h: rng.normal(10 + h % 2, 1, 60 + h) for h in range(40) if not 10 <= h < 20}
    stream.post(
        {"score": score, "observed_at": (start + timedelta(hours=h, minutes=1)).isoformat()}
        for h, scores in hours.items()
        for score in scores
    )
    drawn, width = plots(page_of(stream)), (now - start) / timedelta(hours=1)
    medians, bars = points(drawn["quantiles"], "median"), points(drawn["volume"], "volume")
    assert [p["x"] * width for p in medians] == pytest.approx([h + 0.5 for h in hours], abs=0.05)
    exact = [np.quantile(scores, 0.5, method="inverted_cdf") for scores in hours.values()]
    assert [float(p["tip"].split()[1]) for p in medians] == pytest.approx(exact, rel=0.008)
    assert [int(bar["tip"].split()[0]) for bar in bars] == list(map(len, hours.values()))
    assert [p["y"] for p in drawn["quantiles"]["series"][0]["points"]].count(None) == 1


@pytest.mark.parametrize(
    ("path", "says"),
    [
        ("/pin?threshold=nan", "threshold: must be a finite number"),
        ("/remove?since=yesterday", "since: must be a time such as"),
        ("/remove?since=2026-01-02&until=2026-01-01 09:00 UTC", "must be before until"),
    ],
)
def test_a_mistake_in_a_form_is_explained_and_changes_nothing(site, source, path, says):
    stream = site.stream(source)
    before = stream.post([0.1])
    shown = site.http.get(f"/streams/{source}{path}")
    posted = site.http.post(shown.url.path, data=dict(shown.url.params))
    blank = site.http.post(shown.url.path, data={"note": "nothing else"})
    assert [reply.status_code for reply in (shown, posted, blank)] == [422] * 3
    assert says in shown.text
    assert says in posted.text
    assert stream.get() == before
