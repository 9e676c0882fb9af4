"""Errors as RFC 9457 problem+json."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from guardcal.domain import errors
from guardcal.domain.names import PATTERN_MEANINGS
from guardcal.text.percent_hint import percent_hint
from guardcal.web.known_fields import known_fields
from guardcal.web.methods import allowed_methods

MEDIA_TYPE = "application/problem+json"
MAX_FAULTS = 5

STATUSES = {
    errors.UnauthenticatedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.TooLargeError: 413,
    errors.UnsupportedMediaError: 415,
    errors.InvalidInputError: 422,
    errors.AbandonedError: 408,
    errors.OverShareError: 429,
    errors.UnavailableError: 503,
}
STATUS_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "2"},
    503: {"Retry-After": "2"},
}
_WORDING = {
    "extra_forbidden": "is not a known field",
    "missing": "is required",
    "finite_number": "must be a finite number, not NaN or infinite",
    "float_type": "must be a finite number, not a string, boolean or null",
}


@dataclass(frozen=True)
class Problem:
    type: str
    title: str
    status: int
    detail: str


def described(status: int, detail: str) -> Problem:
    return Problem("about:blank", HTTPStatus(status).phrase, status, detail)


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    body = json.dumps(vars(described(status, detail)))
    return Response(body, status, {**STATUS_HEADERS.get(status, {}), **(headers or {})}, MEDIA_TYPE)


def status_of(error: errors.GuardcalError) -> int:
    return next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 400)


def refusal(error: errors.GuardcalError) -> Response:
    return problem(status_of(error), str(error))


def explain(faults: Iterable[Mapping[str, Any]], body: Any = None) -> str:
    """Pydantic's faults in words, with the fix. `body` is the type that was validated.

    It echoes no value but a short percentage, since one may be huge or not valid JSON.
    """
    found = list(faults)
    sentences = [f"{_place(f)}: {_meaning(f)}.{_fix(f, body)}" for f in found[:MAX_FAULTS]]
    more = [f"And {len(found) - MAX_FAULTS} more."] if len(found) > MAX_FAULTS else []
    return " ".join(sentences + more)


def _fix(fault: Mapping[str, Any], body: Any) -> str:
    if body and fault["type"] == "extra_forbidden":
        return f" The known ones are {', '.join(known_fields(body, fault['loc'][:-1]))}."
    return percent_hint(fault)


def _place(fault: Mapping[str, Any]) -> str:
    if fault["type"] == "json_invalid":
        return "body"
    parts = [f"[{p}]" if isinstance(p, int) else f".{p[:60]}" for p in fault["loc"] if p != "[key]"]
    return "".join(parts).removeprefix(".") or "body"


def _meaning(fault: Mapping[str, Any]) -> str:
    context = fault.get("ctx", {})
    if fault["type"] == "json_invalid":
        return f"is not valid JSON ({context.get('error')})"
    if fault["type"] == "value_error":
        return str(context["error"])
    known = _WORDING.get(fault["type"]) or PATTERN_MEANINGS.get(context.get("pattern"))
    return known or str(fault["msg"])


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(errors.GuardcalError)
    async def expected(_: Request, error: errors.GuardcalError) -> Response:
        return refusal(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        # Each place begins with "body", "query" or the like, which the field's name makes plain.
        faults = ({**fault, "loc": fault["loc"][1:]} for fault in error.errors())
        body = request.scope["route"].body_field
        return problem(422, explain(faults, body and body.field_info.annotation))

    @app.exception_handler(HTTPException)
    async def routing(request: Request, error: HTTPException) -> Response:
        where = f"{request.method} {request.scope['path'][:300]}"
        if error.status_code == 405:
            allow = ", ".join(allowed_methods(request.scope))
            detail = f"There is no route {where}. That path takes {allow}; see /docs."
            return problem(405, detail, {"Allow": allow})
        detail = {
            400: "body: is not valid JSON, or is nested too deeply.",
            404: f"There is no route {where}. The routes are listed at /docs.",
        }.get(error.status_code, str(error.detail))
        return problem(
            422 if error.status_code == 400 else error.status_code, detail, error.headers
        )

    @app.exception_handler(Exception)
    async def unexpected(_: Request, error: Exception) -> Response:
        return problem(500, "Something went wrong in guardcal; its log has the details.")
