"""The dashboard's routes. They only read."""

import logging
from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi.staticfiles import StaticFiles

from guardcal.domain.access import Selection
from guardcal.domain.errors import GuardcalError, UnauthenticatedError
from guardcal.runtime import clock
from guardcal.web.dashboard.advice import first_post
from guardcal.web.dashboard.overview import Show, read_listing
from guardcal.web.dashboard.rendering import render
from guardcal.web.dashboard.stream import read_stream
from guardcal.web.dependencies import Reader, ReadStream, TheService
from guardcal.web.problems import STATUS_HEADERS, explain, status_of
from guardcal.web.turns import slow_read

log = logging.getLogger(__name__)


class _PageRoute(APIRoute):
    """A route that answers errors with an HTML page, where the API would give JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            try:
                return await handle(request)
            except UnauthenticatedError:
                return _challenge(request)
            except GuardcalError as error:
                return _error(request, status_of(error), str(error))
            except RequestValidationError as error:
                faults = ({**fault, "loc": fault["loc"][1:]} for fault in error.errors())
                return _error(request, 422, explain(faults))
            except Exception:
                log.exception("A dashboard page failed")
                return _error(request, 500, "Something went wrong; guardcal's log has the details.")

        return handler


def _error(request: Request, status: int, detail: str) -> Response:
    page = render(request, "error.html", status, title=HTTPStatus(status).phrase, detail=detail)
    page.headers.update(STATUS_HEADERS.get(status, {}))
    return page


def _challenge(request: Request) -> Response:
    detail = "Reload the page, and give an API key as the password. Any user name will do."
    response = _error(request, 401, detail)
    response.headers["WWW-Authenticate"] = 'Basic realm="guardcal", charset="UTF-8"'
    return response


_router = APIRouter(route_class=_PageRoute, include_in_schema=False)


@_router.get("/")
@slow_read
def overview_page(
    request: Request,
    caller: Reader,
    service: TheService,
    q: Annotated[str, Query(max_length=400)] = "",
    show: Show = "all",
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    listing = read_listing(service, Selection(caller.sources), q, show, page)
    if not listing.any_streams:
        return render(request, "empty.html", curl=first_post(service.settings), caller=caller)
    return render(request, "overview.html", listing=listing, q=q, show=show)


@_router.get("/streams/{source:path}")
@slow_read
def stream_page(
    request: Request,
    stream: ReadStream,
    caller: Reader,
    service: TheService,
    last: Annotated[int | None, Query(ge=1)] = None,
) -> Response:
    view = read_stream(service, stream, caller, last, clock.now())
    return render(request, "stream.html", **vars(view), keys_on=bool(service.settings.admin_key))


def add_dashboard(api: FastAPI) -> None:
    api.include_router(_router)
    api.mount("/static", StaticFiles(packages=[("guardcal.web.dashboard", "static")]))
