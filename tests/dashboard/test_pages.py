import html
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy.special import expit

from tests.support.pages import page_of, plots, points, text_of
from tests.support.server import eventually

rng = np.random.default_rng(0)


def count(point):
    return int(point["tip"].split()[0].replace(",", ""))


@pytest.mark.parametrize("flag", ["above", "below"])
@pytest.mark.parametrize(
    "scores",
    [
        pytest.param(expit(rng.normal(-10.4, 1.2, 600)), id="near 0"),
        pytest.param(expit(rng.normal(9, 1, 600)), id="near 1"),
        pytest.param(rng.normal(-6, 1.2, 600), id="logits"),
        pytest.param(np.round(rng.beta(1, 9, 600), 1), id="rounded"),
        pytest.param(np.full(600, 0.25), id="constant"),
        pytest.param(np.tile([1.7e308, -1.7e308, 5e-324, 0, 1], 120), id="extreme"),
    ],
)
def test_the_histogram_puts_each_score_on_its_side_of_the_threshold(site, source, scores, flag):
    stream = site.stream(source)
    stream.set_policy(flag=flag)
    threshold = stream.post(scores)["threshold"]
    plot = plots(page_of(stream))["distribution"]
    side = 1 if flag == "above" else -1
    bars = points(plot, "current")
    flagged = [bar for bar in bars if side * bar["x"] > side * plot["cutoff"]["x"]]
    assert sum(map(count, bars)) == 600
    assert sum(map(count, flagged)) == np.sum(side * scores > side * threshold)


def test_a_long_stream_is_sampled_and_its_change_is_marked_in_place(stream):
    before, after = rng.normal(0, 1, 30_000), rng.normal(3, 1, 10_000)
    stream.post_in(10_000, before)
    stream.post_in(2_000, after)
    page = page_of(stream, last=10**30)
    plot = plots(page)["quantiles"]
    assert "sampled evenly" in page
    for median in points(plot, "median"):
        value = float(median["tip"].split()[1].replace("\N{MINUS SIGN}", "-"))
        assert value == pytest.approx(0 if median["x"] < 0.75 else 3, abs=0.25)
    marked = {
        note: m["x"] for m in plot["marks"] for notes in m["notes"].values() for note in notes
    }
    assert marked["Estimated start of the change"] == pytest.approx(0.75, abs=0.01)
    assert marked["Median drift alert"] == pytest.approx(0.8, abs=0.001)
    served = points(plot, "threshold")
    assert (served[0]["x"], served[-1]["x"]) == pytest.approx((0.25, 1), abs=0.001)
    assert plots(page_of(stream, last=2_000))["quantiles"]["marks"] == []


def test_strata_agree_with_the_api_and_leave_out_attacks_and_ids(stream):
    stream.post(rng.normal(0, 1, 300))
    for region, mean in (("north", 0), ("south", 0.6)):
        scores = enumerate(rng.normal(mean, 1, 600))
        stream.post(
            {"score": s, "tags": {"region": region, "ref": f"{region}{i}"}} for i, s in scores
        )
    stream.post([9.0] * 50, label="attack", tags={"region": "north"})
    page = page_of(stream)
    assert re.findall(r"<caption>(\w+)", page) == ["region"]
    shown = re.findall(r'row">(north|south).*?<small>(\d+) of (\d+)', page, re.DOTALL)
    strata = stream.get("/interval", by="region")["strata"]
    assert shown == [
        (region, *(str(strata[region]["measured_fpr"][field]) for field in ("count", "total")))
        for region in ("south", "north")
    ]


def test_backfill_and_attacks_take_no_room_on_the_timeline(site, source):
    stream = site.stream(source)
    stream.post(rng.normal(0, 1, 600))
    stream.post([50.0] * 40_000, label="attack")
    stream.post([50.0] * 3_000, observed_at=(datetime.now(UTC) - timedelta(days=2)).isoformat())
    stream.post(rng.normal(0, 1, 600))
    medians = points(plots(page_of(stream, last=2_000))["quantiles"], "median")
    assert [median["x"] for median in medians] == [0.25, 0.75]


def test_a_stream_has_a_page_before_its_first_score_and_after_its_last_is_removed(site, source):
    stream = site.stream(source)
    stream.set_policy(budget=0.01)
    assert "0 of 299 scores" in page_of(stream)
    stream.post([0.3], group="only")
    assert "1 of 299 scores" in page_of(stream)
    site.call("POST", "/v1/scores/remove", {"source": source, "group": "only"})
    assert "Removed 1 score" in text_of(page_of(stream), "section", "changes")


def test_a_held_threshold_is_drawn_dotted_and_silence_gets_its_command(site, source):
    stream = site.stream(source)
    stream.set_policy(on_drift="tighten", stale_after_seconds=1)
    stream.post_in(1_100, rng.normal(0, 1, 2_200))
    assert stream.post(rng.normal(2, 1, 500))["status"] == "held"
    eventually(lambda: "stale" in stream.get()["alerts"])
    page = page_of(stream)
    served = points(plots(page)["quantiles"], "threshold")
    assert (served[0]["dotted"], served[-1]["dotted"]) == (False, True)
    assert f"guardcal policy {source} <span>--stale-after-seconds=null</span>" in page


@pytest.mark.parametrize(
    ("path", "status", "says"),
    [
        ("/streams/nobody-posted-this", 404, "There is no source nobody-posted-this"),
        ("/streams/{source}?detector=<i>", 404, "has no detector '<i>'"),
        ("/streams/a/b", 422, "source: must be 1-128 of"),
        ("/streams/{source}?detector=%00", 422, "detector: must hold printable characters"),
        ("/?page=0", 422, "page: "),
        ("/?show=<b>", 422, "show: "),
    ],
)
def test_errors_are_pages_that_say_what_is_wrong(site, source, path, status, says):
    site.stream(source, "<b>").post([0.1])
    reply = site.http.get(path.format(source=source))
    assert (reply.status_code, reply.headers["content-type"]) == (
        status,
        "text/html; charset=utf-8",
    )
    assert says in html.unescape(reply.text)
    assert "<b>" not in reply.text
    sheet = re.search(r'stylesheet" href="([^"]+)', reply.text)[1]
    assert site.http.get(reply.url.join(sheet)).is_success


def test_pages_ask_for_a_key_and_keep_to_its_scope_and_sources(shared_server, source):
    server = shared_server("sqlite", admin_key="admin-key-for-tests")
    server.stream(source).post([0.1])
    keys = {
        "wrong": ("gck_wrong", 401),
        "write": (server.new_key(["write"])["key"], 403),
        "other": (server.new_key(["read"], ["other"])["key"], 403),
        "read": (server.new_key(["read"], [source])["key"], 200),
    }
    with server.client() as client:
        for path in ("/", f"/streams/{source}", "/streams/unknown", "/?page=0"):
            reply = client.get(path)
            assert reply.status_code == 401
            assert reply.headers["www-authenticate"].startswith("Basic ")
        for key, status in keys.values():
            assert client.get(f"/streams/{source}", auth=("", key)).status_code == status
        assert source not in client.get("/", auth=("", keys["other"][0])).text


def test_pages_are_no_part_of_the_api(site):
    assert site.http.post("/", json={}).status_code == 405
    paths = site.call("GET", "/openapi.json")["paths"]
    assert not [path for path in paths if path == "/" or path.startswith(("/s", "/report"))]
