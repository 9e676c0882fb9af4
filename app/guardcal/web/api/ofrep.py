"""Thresholds as OpenFeature flags (OFREP 0.3): the key is the detector, the target the source."""

import json
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from guardcal.domain.access import Caller, Selection
from guardcal.domain.errors import NotFoundError
from guardcal.domain.names import DetectorName, SourceName, StreamName
from guardcal.runtime.queries.thresholds import entries_for, entry_for
from guardcal.runtime.thresholds import CachedThreshold
from guardcal.web.api.common.etags import conditional
from guardcal.web.api.thresholds import NOT_MODIFIED
from guardcal.web.dependencies import Reader, TheService
from guardcal.web.problems import explain

router = APIRouter(tags=["OpenFeature"])

_SOURCE, _DETECTOR = TypeAdapter(SourceName), TypeAdapter(DetectorName)
_METADATA = (
    "status",
    "reason",
    "flag",
    "version",
    "budget",
    "confidence",
    "threshold_inclusive",
    "mode",
)


@dataclass(frozen=True)
class Evaluation:
    """`value` is left out while there is no threshold, so that the caller's default applies."""

    key: str
    reason: str
    variant: str
    metadata: dict[str, str | int | float]
    value: float | None = None


@dataclass(frozen=True)
class Evaluations:
    flags: list[Evaluation]


@dataclass(frozen=True)
class Failure:
    errorCode: str
    errorDetails: str
    key: str | None = None


class _ContextError(Exception):
    def __init__(self, code: str, details: str) -> None:
        self.body = {"errorCode": code, "errorDetails": details}


_FreshnessHint = Annotated[
    str | None,
    Query(description="A provider's hint to get past a cache. Accepted, and has no effect."),
]
_FAILED = {"model": Failure, "description": "An OFREP error."}
_CONTEXT = {"type": "object", "description": "`targetingKey` is the source. The rest is ignored."}
_REQUEST = {
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {
                "schema": {
                    "type": "object",
                    "properties": {"context": _CONTEXT},
                    "required": ["context"],
                }
            }
        },
    }
}


# The key takes slashes, which detector names have and providers do not escape.
@router.post(
    "/ofrep/v1/evaluate/flags/{key:path}",
    response_model=Evaluation,
    responses={400: _FAILED, 404: _FAILED},
    openapi_extra=_REQUEST,
)
async def evaluate_flag(
    key: str,
    request: Request,
    caller: Reader,
    service: TheService,
) -> Response:
    """One stream's threshold, as a flag: the key is the detector, and the target the source."""
    try:
        name = StreamName(_source(await request.body(), caller), _DETECTOR.validate_python(key))
        return JSONResponse(_evaluation(await entry_for(service, name, caller)))
    except _ContextError as error:
        return JSONResponse({"key": key, **error.body}, 400)
    except NotFoundError as error:
        details = str(error)
    except ValidationError:
        details = "No detector can have this name."
    return JSONResponse(vars(Failure("FLAG_NOT_FOUND", details, key)), 404)


@router.post(
    "/ofrep/v1/evaluate/flags",
    response_model=Evaluations,
    responses={400: _FAILED, **NOT_MODIFIED},
    openapi_extra=_REQUEST,
)
async def evaluate_flags(
    request: Request,
    caller: Reader,
    service: TheService,
    flagConfigEtag: _FreshnessHint = None,
    flagConfigLastModified: _FreshnessHint = None,
) -> Response:
    """Every detector of one source."""
    try:
        source = _source(await request.body(), caller)
    except _ContextError as error:
        return JSONResponse(error.body, 400)
    entries = await entries_for(service, Selection(source=source, panels=False))
    return conditional(request.scope, to_json({"flags": [_evaluation(e) for _, e in entries]}))


def _source(body: bytes, caller: Caller) -> str:
    try:
        request = from_json(body or b"{}")
    except ValueError as error:
        raise _ContextError("PARSE_ERROR", f"The body is not valid JSON: {error}") from None
    context = request.get("context", {}) if isinstance(request, dict) else None
    if not isinstance(context, dict):
        raise _ContextError("INVALID_CONTEXT", "context must be an object.")
    if context.get("targetingKey") in (None, ""):
        raise _ContextError("TARGETING_KEY_MISSING", "context.targetingKey must name the source.")
    try:
        source: str = _SOURCE.validate_python(context["targetingKey"])
    except ValidationError as error:
        faults = ({**fault, "loc": ["targetingKey"]} for fault in error.errors())
        raise _ContextError("INVALID_CONTEXT", explain(faults)) from None
    caller.require("read", source)
    return source


def _evaluation(entry: CachedThreshold) -> dict[str, Any]:
    # A replica of an earlier release may have written it, during an upgrade.
    record = {"mode": "enforce"} | json.loads(entry.body)
    if entry.of_panel:
        raise NotFoundError("A panel has no single threshold, so it is not a flag.")
    metadata = {field: record[field] for field in _METADATA} | {
        f"levels.{name}.{field}": level[field]
        for name, level in record.get("levels", {}).items()
        for field in ("threshold", "threshold_inclusive", "status", "budget")
    }
    evaluation = {
        "key": record["detector"],
        # Not DEFAULT, which OFREP's list of reasons leaves out.
        "reason": "DISABLED" if record["threshold"] is None else "TARGETING_MATCH",
        "variant": record["status"],
        "metadata": {field: value for field, value in metadata.items() if value is not None},
        "value": record["threshold"],
    }
    return {field: value for field, value in evaluation.items() if value is not None}
