"""Changing policies, rules and panels. `changes` of None goes back to inheriting."""

from collections.abc import Sequence

from guardcal.domain.access import Caller
from guardcal.domain.names import StreamName
from guardcal.domain.panels import PanelDefinition
from guardcal.domain.policy import Layers, Overrides
from guardcal.domain.rules import PolicyRule
from guardcal.runtime import clock
from guardcal.runtime.commands.recalibration import recalibrate_if_possible
from guardcal.runtime.commands.sources import forget_streams
from guardcal.runtime.service import Service
from guardcal.workflows import fleet, policy
from guardcal.workflows.fleet import AppliedRules as AppliedRules


def set_stream_policy(
    service: Service, name: StreamName, changes: Overrides | None, caller: Caller
) -> Layers:
    """Returns once the stream has been recalibrated, if it can be."""
    stream_id, layers = policy.change_stream_policy(
        service.database, name, changes, caller, clock.now(), service.settings.stream_limits
    )
    recalibrate_if_possible(service, [stream_id])
    return layers


def set_shared_policy(
    service: Service, detector: str | None, changes: Overrides | None, caller: Caller
) -> Layers:
    return policy.change_shared_policy(service.database, detector, changes, caller, clock.now())


def apply_rules(
    service: Service,
    rules: Sequence[PolicyRule] | None,
    caller: Caller,
    *,
    dry_run: bool,
    panels: Sequence[PanelDefinition] | None = None,
) -> AppliedRules:
    return fleet.apply_fleet(service.database, rules, panels, caller, clock.now(), dry_run=dry_run)


def set_panel(service: Service, panel: PanelDefinition, caller: Caller) -> None:
    fleet.set_panel(service.database, panel, caller, clock.now())


def delete_panel(service: Service, name: str, caller: Caller) -> None:
    audience = service.settings.audience
    forget_streams(
        service, fleet.delete_panel(service.database, name, audience, caller, clock.now())
    )
