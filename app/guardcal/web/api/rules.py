"""Policy rules: the policies of a whole fleet, by pattern."""

from dataclasses import dataclass
from typing import Annotated, Self

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field, model_validator

from guardcal.domain.names import WILDCARD, DetectorName, ShortName, SourceGlob
from guardcal.domain.panels import MAX_PANELS
from guardcal.domain.rules import MAX_RULES, PolicyRule
from guardcal.runtime.commands.policies import AppliedRules, apply_rules
from guardcal.runtime.queries.policies import current_panels, current_rules
from guardcal.web.api.panels import PanelBody
from guardcal.web.api.policies import PolicyChanges
from guardcal.web.dependencies import Operator, TheService
from guardcal.web.fields import STRICT_KEYS

router = APIRouter(tags=["Policy"])


class RuleBody(BaseModel):
    """In `source` and `detector`, `*` matches anything."""

    model_config = STRICT_KEYS

    source: SourceGlob = WILDCARD
    detector: DetectorName = WILDCARD
    policy: PolicyChanges


class RuleListBody(BaseModel):
    """A fleet file as JSON. A part that is left out stays as it is."""

    model_config = STRICT_KEYS

    rules: list[RuleBody] = Field([], max_length=MAX_RULES)
    panels: dict[ShortName, PanelBody] = Field({}, max_length=MAX_PANELS, description="By name.")

    @model_validator(mode="after")
    def _something(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("needs rules, panels or both")
        return self


@dataclass(frozen=True)
class RuleList:
    """`panels` is there if any are defined."""

    rules: list[PolicyRule]
    panels: Annotated[dict[str, PanelBody], Field(exclude_if=lambda panels: not panels)]


@router.get("/v1/policy/rules")
def get_rules(_: Operator, service: TheService) -> RuleList:
    """A stream inherits from the service, its detector, and then each matching rule in order."""
    panels = {
        p.name: PanelBody(detectors=p.detectors, budget=p.budget) for p in current_panels(service)
    }
    return RuleList(current_rules(service), panels)


@router.put("/v1/policy/rules")
def replace_rules(
    body: RuleListBody,
    caller: Operator,
    service: TheService,
    dry_run: Annotated[bool, Query(description="Only say what would change.")] = False,
) -> AppliedRules:
    """Replace every rule at once. The streams that change are recalibrated in the background."""
    rules = [PolicyRule(rule.source, rule.detector, dict(rule.policy)) for rule in body.rules]
    panels, given = (
        [panel.named(name) for name, panel in body.panels.items()],
        body.model_fields_set,
    )
    return apply_rules(
        service,
        rules if "rules" in given else None,
        caller,
        dry_run=dry_run,
        panels=panels if "panels" in given else None,
    )
