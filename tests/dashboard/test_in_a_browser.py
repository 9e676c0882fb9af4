import numpy as np
from scipy.special import expit

from tests.support.browser import CUT_OFF, FREEZE_PLOTS, Visit
from tests.support.pages import paste
from tests.support.panels import RemotePanel, correlated

HOSTILE = "<img src=x onerror=alert(1)>"

DRAWN = """Object.fromEntries(Object.values(Chart.instances).map((chart) => [
    chart.canvas.id, chart.data.datasets.map((series) => series.label).filter(Boolean)
]))"""
OVERFLOW = "document.documentElement.scrollWidth - window.innerWidth"


def shift(stream, tag="language", value="de"):
    """Ends with drift alerts firing, and gives one of them."""
    rng = np.random.default_rng(0)
    stream.post_in(1_100, expit(rng.normal(-10, 1.2, 2_200)), tags={tag: "en"})
    stream.post(expit(rng.normal(-8, 1.2, 600)), tags={tag: value})
    return next(alert for alert in stream.alerts() if alert["kind"] == "median_drift")


def test_an_alerts_link_says_what_moved_for_whom_and_what_is_served(site, source, visit):
    stream = site.stream(source, "guard@v2")
    stream.post([0.9] * 9 + [0.0], label="attack")
    page = visit(shift(stream)["url"])
    assert "The benign median rose" in " ".join(page.locator(".alert").all_inner_texts())
    serving, fpr = page.inner_text(".serving"), stream.get("/interval")["measured_fpr"]
    assert stream.get()["statement"] in serving
    assert f"{fpr['count']} of 1,700 scores flagged" in serving
    assert "Over the 2% budget" in serving
    assert "language: de" in serving
    assert "90% (60-98%)" in serving
    values = page.locator(".strata th").all_inner_texts()
    assert [text.split()[0] for text in values] == ["de", "en"]
    assert "Window restarted" in page.inner_text(".marks")
    assert page.evaluate(DRAWN) == {
        "distribution": ["baseline", "current"],
        "quantiles": ["median", "p99", "threshold"],
        "fpr": ["fpr", "budget"],
    }
    for plot in page.locator("canvas").all():
        plot.hover()
    page.wait_for_function("() => Chart.getChart('fpr').tooltip.body")
    assert page.evaluate("Chart.getChart('fpr').tooltip.body[0].lines[0]").startswith("Flagged ")


def test_hostile_names_stay_text_and_the_commands_still_work(site, source, visit):
    detector = f"{HOSTILE} it's. `guardcal x` $(false) \"&a=b#"
    stream = site.stream(source, detector)
    shift(stream, tag=HOSTILE, value=HOSTILE)
    stream.call("PUT", "/pin", {"threshold": 0.5, "note": HOSTILE})
    page = visit(f"{site.url}/?q={source}", permissions=["clipboard-read", "clipboard-write"])
    assert page.inner_text("tbody th small") == detector
    assert page.locator("main img").count() == 0
    page.click(f"text={source}")
    page.wait_for_selector(".command button")
    assert detector in page.title()
    for place in (".heading b", ".strata caption", ".strata th", ".aside q", "#changes"):
        assert HOSTILE in page.inner_text(place)
    assert page.locator("main img").count() == 0

    remove = page.locator(".command code", has_text="guardcal remove").first
    assert paste(remove.text_content()).startswith("Would remove ")
    page.locator(".command", has_text="guardcal accept").first.get_by_text("Copy").click()
    page.wait_for_selector("text=Copied")
    paste(page.evaluate("navigator.clipboard.readText()"))
    assert "median_drift" not in stream.get()["alerts"]


def test_every_page_fits_every_width_and_follows_the_theme(site, source, visit):
    url = shift(site.stream(source + "x" * 100, "y" * 200), tag="t" * 200, value="v" * 200)["url"]
    site.stream(source + "x" * 100).post([1.0] * 200)
    site.stream(source).set_policy(levels={"l" * 20: 0.1, "block": 0.001})
    site.stream(source).post(range(200))
    panel = RemotePanel(site, source, {"m" * 100: 1, HOSTILE: 1})
    panel.post(correlated(np.random.default_rng(0), 300, 2))
    below = (
        "/accept?",
        "/pin?threshold=1e-9&",
        "/remove?since=2000-01-01&",
        "/versions?",
        "/tags?",
    )
    others = [f"{site.url}/?q={source}", f"{site.url}/report?source={source}*"]
    others += [f"{site.url}/streams/{source}?detector={d}" for d in ("default", panel.detector)]
    page = visit(url)
    for each in (*others, *(url.replace("?", path) for path in below), url):
        page.goto(each)
        for width in (320, 360, 710, 940, 1_160):
            page.set_viewport_size({"width": width, "height": 740})
            assert (page.evaluate(OVERFLOW), page.evaluate(CUT_OFF)) == (0, []), (each, width)
    ink = "Chart.getChart('fpr').data.datasets.at(-1).borderColor"
    light = page.evaluate(ink)
    page.emulate_media(color_scheme="dark")
    page.wait_for_function(f"(light) => {ink} !== light", arg=light)


def test_plots_fit_a_resized_window_before_they_are_redrawn(site, source, visit):
    page = visit(shift(site.stream(source))["url"], viewport={"width": 940, "height": 740})
    assert len(page.evaluate(DRAWN)) == 3
    page.evaluate(FREEZE_PLOTS)
    for width in (1_160, 320):  # Two narrower columns, then a phone.
        page.set_viewport_size({"width": width, "height": 740})
        assert (page.evaluate(OVERFLOW), page.evaluate(CUT_OFF)) == (0, []), width


def test_plots_are_redrawn_to_fill_a_resized_window(site, source, visit):
    page = visit(shift(site.stream(source))["url"])
    filled = "(chart) => Math.abs(chart.width - chart.canvas.parentElement.clientWidth) <= 1"
    for width in (320, 940, 1_160):
        page.set_viewport_size({"width": width, "height": 740})
        page.wait_for_function(f"() => Object.values(Chart.instances).every({filled})")
    assert len(page.evaluate(DRAWN)) == 3


def test_the_overview_puts_trouble_first_and_can_be_filtered_and_paged(site, source, visit):
    for number in range(50):
        site.stream(f"{source}-a{number:02}").post(np.linspace(0, 0.1, 97))
    site.stream(f"{source}-b").post(np.linspace(0, 0.1, 200))
    site.stream(f"{source}-z").post([1.0] * 200)
    page = visit(site.url)
    page.fill("[name=q]", source.upper())
    with page.expect_navigation():
        page.keyboard.press("Enter")
    first, second = page.locator("tbody tr").all_inner_texts()[:2]
    assert "1 of 52 streams needs attention" in page.inner_text(".heading")
    assert f"{source}-z" in first
    assert "Blind" in first
    assert "97 of 149 scores" in second
    names = page.locator("tbody th a")
    with page.expect_navigation():
        page.click("[rel=next]")
    assert names.all_inner_texts() == [f"{source}-a49", f"{source}-b"]
    with page.expect_navigation():
        page.click(".tabs >> text=Needs attention")
    assert names.all_inner_texts() == [f"{source}-z"]


def test_with_no_streams_the_page_gives_a_curl_line_that_makes_one(
    start_server, new_database, visit
):
    key = "admin-key-for-tests"
    server = start_server(new_database("sqlite"), admin_key=key)
    page = visit(server.url, extra_http_headers={"Authorization": f"Bearer {key}"})
    assert page.inner_text("h1") == "No streams yet"
    assert key not in page.content()
    paste(page.text_content(".command code"), api_key=key)
    page.reload()
    assert page.inner_text("tbody th a") == "support-chat"
    assert "guardcal import scores.csv --source=support-chat" in page.inner_text("#sending")
    paste(page.text_content("#sending .command code"), api_key=key)
    assert len(server.stream("support-chat").scores()) == 6


def test_a_key_given_to_the_browser_shows_only_its_own_sources(shared_server, source, visit):
    server = shared_server("sqlite", admin_key="admin-key-for-tests")
    for tenant in ("mine", "theirs"):
        server.stream(f"{source}:{tenant}").post(np.linspace(0, 0.1, 200))
    key = server.new_key(["read"], [f"{source}:m*"])["key"]
    page = visit(server.url)
    page.fill("[name=key]", key)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.locator("tbody th a").all_inner_texts() == [f"{source}:mine"]
    assert "1 stream, and none needs attention" in page.inner_text(".heading")
    with page.expect_navigation():
        page.click("tbody th a")
    assert page.get_by_role("link", name="…").count() == 0
    assert list(page.evaluate(DRAWN)) == ["distribution", "quantiles"]


def test_the_policy_blocks_a_script_that_got_into_a_page(site, browser):
    with Visit(browser, site.url) as seen:
        seen.page.evaluate(
            "() => document.body.append(Object.assign("
            "document.createElement('script'), {textContent: 'window.ran = true'}))"
        )
        assert seen.page.evaluate("window.ran") is None
        assert "Content Security Policy" in seen.faults[0]


def test_the_api_docs_load_nothing_from_outside(site, visit):
    page = visit(f"{site.url}/docs")
    page.wait_for_selector("[data-path='/v1/thresholds']")
