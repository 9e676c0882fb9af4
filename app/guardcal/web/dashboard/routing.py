"""What every page's route shares: errors as pages, and forms that only our own pages can post."""

import logging
from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from guardcal.domain.access import Selection
from guardcal.domain.errors import (
    ForbiddenError,
    GuardcalError,
    UnauthenticatedError,
    UnavailableError,
)
from guardcal.runtime.queries.thresholds import in_memory
from guardcal.runtime.service import Service
from guardcal.web.auth import caller_or_stranger
from guardcal.web.cross_site import is_cross_site
from guardcal.web.dashboard.rendering import path_of, redirect, render
from guardcal.web.problems import explain, status_of

log = logging.getLogger(__name__)

_SHOWN_IN_AN_OUTAGE = 200


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            service: Service = request.app.state.service
            try:
                if request.method == "POST" and is_cross_site(
                    request.scope, service.settings.public_url
                ):
                    raise ForbiddenError(
                        "This form was sent from another site, so nothing was done. If it was "
                        "not, set GUARDCAL_PUBLIC_URL to the address that the browser shows."
                    )
                return await handle(request)
            except UnauthenticatedError:
                return _ask_for_a_key(request)
            except GuardcalError as error:
                if isinstance(error, UnavailableError) and not service.database_up:
                    return _outage(request, service)
                return error_page(request, status_of(error), str(error))
            except RequestValidationError as error:
                faults = ({**fault, "loc": fault["loc"][1:]} for fault in error.errors())
                return error_page(request, 422, explain(faults))
            except Exception:
                log.exception("A dashboard page failed")
                detail = "Something went wrong; guardcal's log has the details."
                return error_page(request, 500, detail)

        return handler


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute, include_in_schema=False)


async def _posted(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


PostedForm = Annotated[dict[str, str], Depends(_posted)]
"""A form's fields, without those left blank."""


def from_a_browser(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def error_page(request: Request, status: int, detail: str, **more: object) -> Response:
    title = HTTPStatus(status).phrase
    return render(request, "error.html", status, title=title, detail=detail, code=status, **more)


def _ask_for_a_key(request: Request) -> Response:
    """A browser's own prompt could never be left again, so only programs get the challenge."""
    if from_a_browser(request):
        refused = {"refused": "true"} if request.method == "POST" else {}
        return redirect(request, f"/sign-in?{urlencode({'next': path_of(request), **refused})}")
    response = error_page(request, 401, "Sign in, or send a key as the password of HTTP Basic.")
    response.headers["WWW-Authenticate"] = 'Basic realm="guardcal", charset="UTF-8"'
    return response


def _outage(request: Request, service: Service) -> Response:
    caller, source = caller_or_stranger(request.scope), request.path_params.get("source")
    selection = Selection(caller.sources, source or request.query_params.get("source") or None)
    records = in_memory(service, selection, _SHOWN_IN_AN_OUTAGE) if caller.has("read") else []
    acting = request.method == "POST"
    return render(
        request, "outage.html", 503, records=records, most=_SHOWN_IN_AN_OUTAGE, acting=acting
    )
