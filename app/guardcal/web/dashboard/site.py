"""Adding the pages to the application."""

from fastapi import FastAPI, Request
from fastapi.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from guardcal.web.auth import is_api
from guardcal.web.dashboard import actions, pages, report, sign_in
from guardcal.web.dashboard.routing import error_page, from_a_browser

_STATIC = [("guardcal.web.dashboard", "static"), ("guardcal.text.report_page", "static")]


def add_dashboard(api: FastAPI) -> None:
    # The stream's own page is last, since it takes any path under /streams.
    for router in (sign_in.router, report.router, actions.router, pages.router):
        api.include_router(router)
    api.mount("/static", StaticFiles(packages=[*_STATIC]))
    no_route = api.router.default

    async def no_page(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or is_api(scope) or not from_a_browser(Request(scope)):
            return await no_route(scope, receive, send)
        page = error_page(Request(scope), 404, "There is no page at this address.")
        return await page(scope, receive, send)

    api.router.default = no_page
