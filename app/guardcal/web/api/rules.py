"""Policy rules: the policies of a whole fleet, by pattern."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from guardcal.domain.names import WILDCARD, DetectorName, SourceGlob
from guardcal.domain.rules import MAX_RULES, PolicyRule
from guardcal.runtime.commands.policies import apply_rules
from guardcal.runtime.queries.policies import current_rules
from guardcal.web.api.policies import PolicyChanges
from guardcal.web.dependencies import Operator, TheService
from guardcal.web.fields import STRICT_KEYS
from guardcal.workflows.policy import AppliedRules

router = APIRouter(tags=["Policy"])

_EXAMPLE: dict[str, Any] = {
    "rules": [{"source": "free:*", "detector": "injection@*", "policy": {"budget": 0.02}}]
}


class RuleBody(BaseModel):
    """In `source` and `detector`, `*` matches anything."""

    model_config = STRICT_KEYS

    source: SourceGlob = WILDCARD
    detector: DetectorName = WILDCARD
    policy: PolicyChanges


class RuleListBody(BaseModel):
    model_config = STRICT_KEYS | {"json_schema_extra": {"examples": [_EXAMPLE]}}

    rules: list[RuleBody] = Field(max_length=MAX_RULES)


@dataclass(frozen=True)
class RuleList:
    rules: list[PolicyRule]


@router.get("/v1/policy/rules")
def get_rules(_: Operator, service: TheService) -> RuleList:
    """A stream inherits from the service, its detector, and then each matching rule in order."""
    return RuleList(current_rules(service))


@router.put("/v1/policy/rules")
def replace_rules(
    body: RuleListBody,
    caller: Operator,
    service: TheService,
    dry_run: Annotated[bool, Query(description="Only say what would change.")] = False,
) -> AppliedRules:
    """Replace every rule at once. The streams that change are recalibrated in the background."""
    rules = [PolicyRule(rule.source, rule.detector, dict(rule.policy)) for rule in body.rules]
    return apply_rules(service, rules, caller, dry_run=dry_run)
