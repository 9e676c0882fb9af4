"""Reading policies and rules."""

from dataclasses import dataclass
from typing import Any

from guardcal.domain.access import Caller
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Layers, inherit, origins
from guardcal.domain.rules import PolicyRule, rule_name
from guardcal.runtime.service import Service
from guardcal.storage import policies, rules, streams


def stream_policy(service: Service, name: StreamName) -> Layers:
    with service.database.read() as connection:
        return policies.of_stream(connection, streams.require(connection, name))


def shared_policy(service: Service, detector: str | None) -> Layers:
    with service.database.read() as connection:
        return policies.shared(connection, detector)


def current_rules(service: Service) -> list[PolicyRule]:
    with service.database.read() as connection:
        return list(rules.current(connection).rules)


@dataclass(frozen=True)
class Setting:
    value: Any
    origin: str
    """As `origins` names it."""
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
