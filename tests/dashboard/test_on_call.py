"""A person on call, in a browser: Postgres, two workers, and nginx with a path prefix in front."""

import re
from datetime import UTC, datetime, timedelta

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.browser import CUT_OFF
from tests.support.nginx import nginx
from tests.support.panels import RemotePanel, correlated
from tests.support.postgres import Postgres
from tests.support.server import Server, eventually

ADMIN_KEY = "admin-key-for-tests"


@pytest.fixture(scope="module")
def own_postgres():
    with Postgres(fsync=False) as running:
        yield running


@pytest.fixture(scope="module")
def site(own_postgres):
    """As nginx does by default, it hides the public Host. `public` is where people go."""
    server = Server(own_postgres.new_database(), "--workers", "2", admin_key=ADMIN_KEY)
    with nginx(f"location /tools/guardcal/ {{ proxy_pass {server.url}/; }}") as (url, _):
        server.public = server.settings["public_url"] = f"{url}/tools/guardcal"
        with server:
            yield server


@pytest.fixture
def on_call(site, visit):
    """Opens a link, and signs in there with a new admin key called dana."""

    def open_link(url):
        page = visit(url)
        sign_in(page, site.new_key(["admin"], name="dana")["key"])
        return page

    return open_link


def follow(page, name, role="link"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    follow(page, "Sign in", "button")


def confirm(page, button, note):
    page.get_by_label("Note").fill(note)
    follow(page, button, "button")


def row(page, title):
    """The preview's cells for now and after."""
    return page.locator(".outlook tr", has_text=title).locator("td").all_inner_texts()


def events_of(stream):
    found = stream.server.call("GET", "/v1/events", source=stream.source)["events"]
    return [(event["kind"], event["actor"], event["detail"].get("note")) for event in found[::-1]]


def drifted(stream):
    """Gives the threshold from before the drift, and an alert's link."""
    rng = np.random.default_rng(0)
    before = stream.post_in(1_100, rng.normal(0, 1, 2_200))
    stream.post(rng.normal(2, 1, 600))
    return before["threshold"], stream.alerts()[0]["url"]


def test_an_alerts_link_leads_through_signing_in_to_accepting_the_drift(site, source, on_call):
    stream = site.stream(source, "guard@v2 &x")
    stream.set_policy(on_drift="tighten")
    page = on_call(link := drifted(stream)[1])
    assert (page.url, link.startswith(site.public)) == (link, True)
    assert "Signed in as dana" in page.inner_text("header")
    follow(page, "Accept…")
    assert row(page, "Status") == ["Held", "Certified"]
    foreseen = page.locator(".outlook b[title]").last.get_attribute("title")
    assert stream.get()["status"] == "held"

    confirm(page, "Accept the traffic", "a new market")
    assert events_of(stream)[1:] == [("accept", "dana", "a new market")]
    eventually(lambda: repr(stream.get()["threshold"]) == foreseen)
    assert "Before and after accepting" in page.inner_text("#comparison")
    old_median = page.locator(".quantiles td b").first.inner_text()
    assert f"median went from {old_median} to" in page.inner_text("#accepted")
    told = [page.inner_text("#accepted")]
    page.goto(f"{site.public}/?q={source}")
    for text in (*told, page.inner_text("tbody")):
        assert "Median drift and p99 drift accepted by dana" in text
        before, after = re.search(r"median went from (\S+) to (\S+)\.", text).groups()
        assert abs(float(before.replace("\N{MINUS SIGN}", "-"))) < 0.1 < 1.8 < float(after) < 2.2
    page.goto(link.replace("?", "/accept?"))
    assert page.inner_text("#preview") == "There is no drift to accept. Nothing would change."


def test_an_alarm_that_opens_after_the_preview_is_not_accepted_unseen(site, source, browser):
    stream = site.stream(source)
    link = drifted(stream)[1]
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(link)
        sign_in(page, ADMIN_KEY)
        follow(page, "Accept…")
        assert "stuck" in stream.post([0.0] * 300)["alerts"]
        confirm(page, "Accept the traffic", "a new market")
        assert "new alarm: Detector stuck" in page.get_by_role("alert").inner_text()
        assert "meant to give this one score" in page.inner_text("#preview")
        assert events_of(stream) == []
        confirm(page, "Accept the traffic", "it is meant to")
        assert events_of(stream) == [("accept", "admin", "it is meant to")]


def test_pinning_rolling_back_and_unpinning(site, source, on_call):
    stream = site.stream(source)
    first = stream.post(range(1, 501))
    stream.post([1000])
    page = on_call(f"{site.public}/streams/{source}")
    follow(page, "Pin…")
    page.get_by_label("Flag scores above").fill("300.53125")
    follow(page, "Preview", "button")
    expect(page.locator("#preview")).to_have_count(1)
    page.get_by_role("combobox").select_option("An hour")
    expect(page.locator("#preview")).to_have_count(0)
    follow(page, "Preview", "button")
    assert row(page, "benign")[1] == "40% (36-44%)\nOver the 2% budget"
    assert events_of(stream) == []
    confirm(page, "Pin at 300.53125 for 1 hour", "a launch")
    assert "The pin would flag\n40% (36-44%)" in page.inner_text(".tiles")
    ends = datetime.fromisoformat(stream.get()["pin"]["expires_at"])
    assert timedelta(minutes=55) < ends - datetime.now(UTC) < timedelta(hours=1)

    follow(page, "Versions")
    with page.expect_navigation():
        page.locator("li", has_text=f"Version {first['version']}").get_by_role("link").click()
    confirm(page, "Pin at 496", "as it was")
    assert (stream.get()["status"], stream.get()["threshold"]) == ("pinned", 496)

    follow(page, "Unpin…")
    assert row(page, "Threshold") == ["496", "497"]
    confirm(page, "Clear the pin", "over")
    assert (stream.get()["status"], stream.get()["threshold"]) == ("certified", 497)
    notes = [("pin", "dana", "a launch"), ("pin", "dana", "as it was"), ("unpin", "dana", "over")]
    assert events_of(stream) == notes
    assert page.inner_text("#latest").startswith("Cleared the pin. Note: over By dana")


def test_a_level_is_rolled_back_and_unpinned_alone(site, source, on_call):
    stream = site.stream(source)
    stream.set_policy(levels={"log": 0.2})
    first = stream.post(range(1, 501))
    old, now = first["levels"]["log"]["threshold"], stream.post([1000] * 3)
    new = now["levels"]["log"]["threshold"]
    page = on_call(f"{site.public}/streams/{source}/versions?level=log")
    with page.expect_navigation():
        page.locator("li", has_text=f"Version {first['version']}").get_by_role("link").click()
    assert row(page, "Threshold") == [f"{new:g}", f"{old:g}"]
    confirm(page, f"Pin at {old:g}", "too noisy")
    served = stream.get()
    assert (served["status"], served["threshold"]) == ("certified", now["threshold"])
    assert served["levels"]["log"]["threshold"] == old != new
    follow(page, "Unpin…")
    confirm(page, "Clear the pin", "over")
    assert stream.get()["levels"]["log"]["threshold"] == new
    assert page.inner_text("#latest").startswith("Cleared the pin of level log.")


def test_a_panels_alert_leads_to_the_member_that_drifted_and_can_be_accepted(site, source, on_call):
    panel, rng = RemotePanel(site, source, {"a": 1, "b": 1}), np.random.default_rng(0)
    panel.set_policy(on_drift="tighten")
    panel.post(correlated(rng, 2_200, 2))
    panel.post(correlated(rng, 600, 2) + np.array([0, 2]))
    page = on_call(panel.alerts()[0]["url"])
    assert page.inner_text("#plots [aria-current]") == "b"
    assert page.get_by_role("link", name="Pin…").count() == 0
    follow(page, "Accept…")
    assert row(page, "Status") == ["Held", "Certified"]
    foreseen = page.locator(".outlook b[title]").last.get_attribute("title")
    confirm(page, "Accept the traffic", "a new market")
    eventually(lambda: repr(panel.record()["thresholds"]["b"]) == foreseen)
    assert re.search(r"median of b went from \S+ to [12]\.", page.inner_text("#accepted"))
    assert page.inner_text("#comparison h2") == "Before and after accepting b"


def test_removing_a_flood_does_what_its_preview_said(site, source, on_call):
    stream = site.stream(source)
    before, link = drifted(stream)
    page = on_call(link)
    follow(page, "Remove…")
    assert "600 scores from" in page.inner_text("#preview")
    assert row(page, "Alerts")[1] == "None"
    assert page.locator(".outlook b[title]").last.get_attribute("title") == repr(before)
    assert len(stream.scores()) == 2_800
    stream.post([0.0])  # It came after the preview, so it stays.
    confirm(page, "Remove 600 scores", "a red team")
    assert (len(stream.scores()), stream.get()["alerts"]) == (2_201, [])
    assert events_of(stream) == [("removal", "dana", "a red team")]


def test_a_group_that_is_set_aside_is_named_and_can_be_removed(site, source, on_call):
    stream, rng, bot = site.stream(source), np.random.default_rng(0), "<b>bot &\nco"
    stream.post({"score": s, "group": f"u{i}"} for i, s in enumerate(rng.normal(0, 1, 1_500)))
    assert stream.post(rng.normal(5, 1, 300), group=bot)["set_aside"]
    other = site.stream(source, "other")
    other.post([0.5], group=bot)
    page = on_call(f"{site.public}/streams/{source}")
    assert page.locator("#groups li").first.inner_text().startswith("<b>bot & co\nSet aside")
    page.goto(f"{site.public}/?q={source}")
    assert "Includes 1 group set aside" in page.inner_text(".streams")
    follow(page, "default")
    follow(page, "Remove…")
    stream.post([5.0], group=bot)  # It came after the preview, so it stays.
    confirm(page, "Remove 300 scores", "")
    assert (len(stream.scores()), len(other.scores())) == (1_501, 1)


def test_keys_can_be_switched_and_a_revoked_one_is_signed_out(site, source, browser):
    site.stream(f"{source}:a").post([0.1])
    writer, admin = (site.new_key([s], name=s) for s in ("write", "admin"))
    reader = site.new_key(["read"], [f"{source}:*"], name="reader")
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{site.public}/streams/{source}:a/pin")
        for key, why in (("gck_wrong", "not a key"), (writer["key"], "can only post scores")):
            sign_in(page, key)
            expect(page.get_by_role("alert")).to_contain_text(why)
        sign_in(page, f" {reader['key']} ")
        assert "needs the admin scope" in page.inner_text("main")
        [cookie] = context.cookies()
        assert (cookie["path"], cookie["httpOnly"]) == ("/tools/guardcal", True)
        assert reader["key"][4:] not in cookie["value"]
        assert context.request.get(f"{site.public}/v1/thresholds").status == 401
        refused = context.request.post(page.url, form={"threshold": "1"})
        assert (refused.status, events_of(site.stream(f"{source}:a"))) == (403, [])

        follow(page, "Sign in with another key")
        sign_in(page, admin["key"])
        assert page.inner_text("h1") == "Pin the threshold"
        # nginx opens a new connection for each, so both workers get some.
        assert {context.request.get(page.url).status for _ in range(20)} == {200}
        page.get_by_label("Flag scores above").fill("1")
        follow(page, "Preview", "button")
        site.call("DELETE", f"/v1/keys/{admin['id']}")
        eventually(lambda: {context.request.get(page.url).status for _ in range(20)} == {401})
        confirm(page, "Pin at 1", "too late")
        assert page.inner_text("h1") == "Sign in"
        assert "nothing was changed" in page.get_by_role("alert").inner_text()

        sign_in(page, ADMIN_KEY)
        follow(page, "Sign out", "button")
        page.goto(site.public + "/")
        assert (page.inner_text("h1"), context.cookies()) == ("Sign in", [])


@pytest.mark.parametrize("keys", ["on", "off"])
def test_a_page_of_another_origin_cannot_post_our_forms(site, shared_server, source, browser, keys):
    server = site if keys == "on" else shared_server("sqlite")
    url, stream = site.public if keys == "on" else server.url, server.stream(source)
    stream.post([0.1])
    form = f'<form method=post action="{url}/streams/{source}/pin"><button name=threshold value=1>'
    # Another port is the same site, so the browser sends the cookie.
    with (
        nginx(f"default_type text/html; return 200 '{form}Go';") as (elsewhere, _),
        browser.new_context() as context,
    ):
        page = context.new_page()
        if keys == "on":
            page.goto(f"{url}/sign-in")
            sign_in(page, ADMIN_KEY)
        page.goto(elsewhere)
        with page.expect_navigation() as sent:
            page.click("button")
        assert (sent.value.status, events_of(stream)) == (403, [])
        page.goto(f"{url}/streams/{source}/pin?threshold=1")
        confirm(page, "Pin at 1", "ours")
        assert [note for _, _, note in events_of(stream)] == ["ours"]


def test_over_plain_http_only_the_origin_tells_our_forms_from_others(site):
    def status(origin, **form):
        headers = {"Origin": origin}
        return httpx.post(f"{site.public}/sign-in", data=form, headers=headers).status_code

    ours = site.public.removesuffix("/tools/guardcal")
    assert status(ours, key=ADMIN_KEY) == 303
    assert {status(each, key=ADMIN_KEY) for each in ("null", ours[:-1], "http:/", "")} == {403}
    # Not through nginx, which says 502 if the refusal comes while it is still sending the body.
    assert httpx.post(f"{site.url}/sign-in", data={"key": "x" * 20_000}).status_code == 413


@pytest.mark.parametrize("onward", ["//other.example", "/../x", "/%2e%2e/x", "https://x", "/\\x"])
def test_signing_in_leads_only_to_our_own_pages(site, onward):
    reply = site.http.post("/sign-in", params={"next": onward}, data={"key": ADMIN_KEY})
    site.http.cookies.clear()
    assert reply.headers["location"] == "./"


def test_a_stream_and_the_report_print_light_and_whole_from_a_dark_window(site, source, on_call):
    stream = site.stream(source)
    page = on_call(drifted(stream)[1])
    for path, needed in ((f"/streams/{source}", "#fpr"), (f"/report?source={source}", "figure")):
        page.set_viewport_size({"width": 1400, "height": 900})
        page.emulate_media(media="screen", color_scheme="dark")
        page.goto(site.public + path)
        assert page.pdf().startswith(b"%PDF")
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 680, "height": 900})  # A4, less its margins.
        assert page.locator(needed).is_visible()
        assert page.locator("button:visible, .button:visible").count() == 0
        assert page.evaluate("getComputedStyle(document.body).color") == "rgb(26, 34, 48)"
        assert page.evaluate(CUT_OFF) == []
    measured = site.call("GET", "/v1/report", source=source)["streams"][0]["live_fpr"]
    assert f"flag {measured['count']:,} of 1,700 benign scores" in page.inner_text(".report")


def test_on_a_phone_each_figure_of_the_report_has_its_own_header(site, source, on_call):
    page = on_call(drifted(site.stream(source))[1])
    site.stream(source).call("PUT", "/pin", {"threshold": 0.5})
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{site.public}/report?source={source}")
    tables = page.locator(".report table").all()
    assert len(tables) == 5
    shown = "cells => cells.map((cell) => JSON.parse(getComputedStyle(cell, '::before').content))"
    for table in tables:
        headers = table.locator("th").all_text_contents()
        rows = table.locator("tbody tr").count()
        assert table.locator("td").evaluate_all(shown) == headers * rows


def test_with_the_database_down_the_pages_say_so_and_what_is_served(
    site, own_postgres, source, browser
):
    site.stream(f"{source}:mine").post(range(1, 501))
    site.stream(f"{source}:theirs").post(range(1, 501))
    key = site.new_key(["admin"], [f"{source}:m*"])["key"]
    paths = ("/", f"/streams/{source}:mine", f"/streams/{source}:mine/accept", "/report")
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{site.public}/streams/{source}:mine/pin?threshold=1")
        sign_in(page, key)
        # Both workers must have heard of the key and the streams.
        for _ in range(20):
            assert httpx.get(f"{site.url}/", auth=("", key)).is_success
            assert site.stream(f"{source}:mine").get()["threshold"] == 496
        own_postgres.stop("immediate")
        try:
            front = f"{site.public}/"
            eventually(
                lambda: all("from memory" in context.request.get(front).text() for _ in range(20))
            )
            confirm(page, "Pin at 1", "too late")
            assert "Your change may not have been stored" in page.inner_text("main")
            follow(page, "Sign out", "button")
            sign_in(page, key)
            for path in paths:
                assert page.goto(site.public + path).status == 503
                assert page.inner_text("h1") == "The database is unavailable"
                [shown] = page.locator(".rows li").all_inner_texts()
                assert shown.split()[:4] == [f"{source}:mine", "default", "Certified", "496"]
        finally:
            own_postgres.start()
        eventually(lambda: all(context.request.get(page.url).ok for _ in range(20)))
        assert events_of(site.stream(f"{source}:mine")) == []
