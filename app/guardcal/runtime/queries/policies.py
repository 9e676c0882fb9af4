"""Reading policies and rules."""

from guardcal.domain.names import StreamName
from guardcal.domain.policy import Layers
from guardcal.domain.rules import PolicyRule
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
