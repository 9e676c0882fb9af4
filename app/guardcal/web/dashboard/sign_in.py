"""Signing in with a key, and out again."""

import re
from typing import Annotated

from fastapi import Query, Request, Response

from guardcal.domain.errors import ForbiddenError, UnauthenticatedError
from guardcal.runtime.commands.keys import sign_in
from guardcal.runtime.sessions import LIFETIME
from guardcal.web.auth import SESSION_COOKIE
from guardcal.web.dashboard.rendering import redirect, render
from guardcal.web.dashboard.routing import PostedForm, page_router
from guardcal.web.dependencies import TheService

router = page_router()

# No segment starts with a dot or an escape, so it cannot lead out of the service's own prefix.
_OWN_PAGE = re.compile(r"(/[A-Za-z0-9][\w.:%-]*)*/?(\?[!-~]*)?", re.ASCII)

Next = Annotated[str, Query(alias="next")]


@router.get("/sign-in")
async def sign_in_page(request: Request, service: TheService, refused: bool = False) -> Response:
    """`refused`: a form was posted with no session."""
    if service.keyring is None:
        return redirect(request, "/")
    ended = "Your session had ended, so nothing was changed. Sign in to try again."
    return render(request, "sign_in.html", error=ended if refused else None)


@router.post("/sign-in")
def open_session(
    request: Request, service: TheService, form: PostedForm, then: Next = "/"
) -> Response:
    try:
        token = sign_in(service, form.get("key", "").strip())
    except (UnauthenticatedError, ForbiddenError) as error:
        return render(request, "sign_in.html", 403, error=str(error))
    onward = then if then.startswith("/") and _OWN_PAGE.fullmatch(then) else "/"
    return _with_session(request, redirect(request, onward), token)


@router.post("/sign-out")
async def close_session(request: Request) -> Response:
    return _with_session(request, redirect(request, "/sign-in"), "")


def _with_session(request: Request, response: Response, token: str) -> Response:
    response.set_cookie(
        SESSION_COOKIE,
        token,
        max_age=int(LIFETIME.total_seconds()) if token else 0,
        # The browser then keeps it to this page's folder, which is any proxy's prefix.
        path=None,
        # Behind a proxy, only the browser knows whether it is on HTTPS.
        secure=request.headers.get("origin", str(request.url)).startswith("https:"),
        httponly=True,
        # Not "strict", or an alert's link would ask for the key each time.
        samesite="lax",
    )
    return response
