"""Defining panels: several detectors under one budget."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field, Strict

from guardcal.domain.names import DetectorName
from guardcal.domain.panels import MAX_MEMBERS, PanelDefinition
from guardcal.runtime.commands import policies
from guardcal.runtime.queries.policies import current_panels, panel_named
from guardcal.web.dependencies import Operator, PanelName, TheService
from guardcal.web.fields import STRICT_KEYS, Budget

router = APIRouter(tags=["Panels"])

_Weight = Annotated[float, Field(strict=True, gt=0, le=1e9, allow_inf_nan=False)]


class PanelBody(BaseModel):
    model_config = STRICT_KEYS

    detectors: dict[DetectorName, _Weight] = Field(
        min_length=1,
        max_length=MAX_MEMBERS,
        description="Each member with its weight, which is its share of the budget.",
    )
    budget: Annotated[Budget, Strict()] | None = Field(
        None, description="For requests that any member flags. Null inherits it."
    )

    def named(self, name: str) -> PanelDefinition:
        return PanelDefinition(name, dict(sorted(self.detectors.items())), self.budget)


@dataclass(frozen=True)
class PanelList:
    panels: list[PanelDefinition]


@router.put("/v1/panels/{name}")
def set_panel(
    name: PanelName, body: PanelBody, caller: Operator, service: TheService
) -> PanelDefinition:
    """Define a panel. Once it holds requests, its weights and budget can change, not its members.

    The budget is the policy of detector `panel:NAME`, so a matching rule overrides it.
    """
    policies.set_panel(service, panel := body.named(name), caller)
    return panel


@router.get("/v1/panels")
def list_panels(_: Operator, service: TheService) -> PanelList:
    """In name order."""
    return PanelList(current_panels(service))


@router.get("/v1/panels/{name}")
def get_panel(name: PanelName, _: Operator, service: TheService) -> PanelDefinition:
    """The panel's members, weights and budget."""
    return panel_named(service, name)


@router.delete("/v1/panels/{name}", status_code=204)
def delete_panel(name: PanelName, caller: Operator, service: TheService) -> None:
    """Delete the panel, with every source's requests and history. Its open alerts resolve."""
    policies.delete_panel(service, name, caller)
