from contextlib import ExitStack

import pytest

from tests.support.browser import Visit, browser  # noqa: F401


@pytest.fixture
def site(shared_server):
    """The browser sees the same pages on either database."""
    return shared_server("sqlite")


@pytest.fixture
def visit(browser):  # noqa: F811
    """Opens a page. The test fails if it logs an error or asks anything of another origin."""
    visits = []
    with ExitStack() as stack:

        def open_page(url, **context):
            visits.append(stack.enter_context(Visit(browser, url, **context)))
            return visits[-1].page

        yield open_page
    assert [(v.faults, v.outside) for v in visits] == [([], [])] * len(visits)
