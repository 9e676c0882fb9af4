"""The system's Chromium, headless, with a note of everything that a page must not do."""

from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from tests.support.needs import program

CUT_OFF = """[...document.querySelectorAll("header nav, main, .card, th, td, dd, li, table")]
  .filter((box) => box.checkVisibility())
  .filter((box) => box.scrollWidth > box.clientWidth + 1
    || box.getBoundingClientRect().right > innerWidth + 1)
  .map((box) => box.innerText.slice(0, 60))"""
"""The text of each box that its content overflows, or that runs off the window."""

FREEZE_PLOTS = "Object.values(Chart.instances).forEach((chart) => chart.unbindEvents())"
"""Stops the plots from being redrawn when the window is resized."""


@contextmanager
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


# Not for the session: while Playwright is open, no other event loop can run in this thread.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


class Visit:
    """A loaded page. Requests to other origins are noted in `outside`, and never sent."""

    def __init__(self, browser, url, **context):
        self.page = browser.new_page(**context)
        self.faults, self.outside, self._origin = [], [], urlsplit(url)[:2]
        self.page.on("console", self._logged)
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.route(self._is_outside, self._refuse)
        self.response = self.page.goto(url)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.close()

    def _logged(self, message):
        if message.type in ("error", "warning"):
            self.faults.append(message.text)

    def _is_outside(self, url):
        return urlsplit(url)[:2] != self._origin

    def _refuse(self, route):
        self.outside.append(route.request.url)
        route.abort()
