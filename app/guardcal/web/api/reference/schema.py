"""Completing the OpenAPI schema with what FastAPI cannot see."""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from guardcal.web.api.bodies.batches import BatchesBody
from guardcal.web.api.bodies.panel_requests import RequestsBody
from guardcal.web.api.bodies.scores import ScoresBody
from guardcal.web.api.reference.descriptions import describe_fields
from guardcal.web.api.reference.prefilled import prefill
from guardcal.web.dependencies import ON_EVERY_SOURCE
from guardcal.web.problems import MEDIA_TYPE, Problem

DESCRIPTION = """\
Post the scores that a guardrail's detector gave to benign traffic, and fetch a threshold whose
false-positive rate is certified to a budget.

The examples run as they are, from the top down: the first two POSTs store made-up scores for the
rest. They are real requests, but change only things named `example…`. If keys are on, press
Authorize first.

Rates are fractions, so 5% is 0.05. Errors are `application/problem+json`. Unknown fields and query
parameters are refused. Replies may gain fields, and every enumeration may gain values.
"""

_REFERENCE = "#/components/schemas/{model}"
_EXAMPLES = Path(__file__).with_name("examples.json")
"""Replies of a real service, by operation: see scripts/record_api.py."""


def body_of(model: type) -> dict[str, Any]:
    """For the `openapi_extra` of a route that parses its body by hand."""
    schema = {"$ref": _REFERENCE.format(model=model.__name__)}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def complete(schema: dict[str, Any]) -> None:
    """Add the bodies that are parsed by hand, words, examples, and our errors for FastAPI's."""
    models = schema["components"]["schemas"]
    for model in (ScoresBody, RequestsBody, BatchesBody):
        body = model.model_json_schema(ref_template=_REFERENCE)
        models |= body.pop("$defs") | {model.__name__: body}
    models["Problem"] = TypeAdapter(Problem).json_schema()
    del models["HTTPValidationError"], models["ValidationError"]
    describe_fields(schema)
    content = {MEDIA_TYPE: {"schema": {"$ref": _REFERENCE.format(model="Problem")}}}
    examples = json.loads(_EXAMPLES.read_bytes())
    for path in schema["paths"].values():
        for operation in path.values():
            prefill(operation)
            said = operation.get("description", "")
            operation["description"] = f"{said}\n\n{_needs(operation)}".strip()
            if example := examples.get(operation["operationId"]):
                operation["responses"]["200"]["content"]["application/json"]["example"] = example
            operation["responses"].pop("422", None)
            operation["responses"] |= {
                "4XX": {"description": "Refused; `detail` says why.", "content": content},
                "503": {"description": "Try again after `Retry-After`.", "content": content},
            }


def _needs(operation: dict[str, Any]) -> str:
    if "security" not in operation:
        return "Needs no key."
    (scopes,) = operation["security"][0].values()
    where = ", on every source" if ON_EVERY_SOURCE in scopes else ""
    return f"Needs a key with the `{scopes[0]}` scope{where}."
