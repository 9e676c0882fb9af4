"""Reading policies, rules and panels."""

from dataclasses import dataclass
from typing import Any

from guardcal.domain.access import Caller
from guardcal.domain.names import StreamName
from guardcal.domain.panels import PanelDefinition
from guardcal.domain.policy import Layers, inherit, origins
from guardcal.domain.rules import PolicyRule, rule_name
from guardcal.runtime.service import Service
from guardcal.storage import policies, rules, streams
from guardcal.workflows.panel_changes import defined_panels, no_such_panel


def stream_policy(service: Service, name: StreamName) -> Layers:
    with service.database.read() as connection:
        return policies.of_stream(connection, streams.require(connection, name))


def shared_policy(service: Service, detector: str | None) -> Layers:
    with service.database.read() as connection:
        return policies.shared(connection, detector)


def current_rules(service: Service) -> list[PolicyRule]:
    with service.database.read() as connection:
        return list(rules.current(connection).rules)


def current_panels(service: Service) -> list[PanelDefinition]:
    with service.database.read() as connection:
        return defined_panels(policies.inheritance(connection))


def panel_named(service: Service, name: str) -> PanelDefinition:
    if found := [panel for panel in current_panels(service) if panel.name == name]:
        return found[0]
    raise no_such_panel(name)


@dataclass(frozen=True)
class Setting:
    value: Any
    origin: str
    """The layer that set it, such as "rule 2", or "default"."""
    rule: PolicyRule | None
    """The rule that it comes from, if the caller may read rules."""


def explained_policy(service: Service, name: StreamName, caller: Caller) -> dict[str, Setting]:
    layers = stream_policy(service, name)
    known = current_rules(service) if caller.is_operator else []
    by_name = {rule_name(position): rule for position, rule in enumerate(known)}
    values = caller.view_of(vars(inherit(*layers.values())))
    return {
        field: Setting(values[field], origin, by_name.get(origin))
        for field, origin in origins(layers).items()
    }
