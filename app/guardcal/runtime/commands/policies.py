"""Changing policies and rules. `changes` of None goes back to inheriting."""

from collections.abc import Sequence

from guardcal.domain.access import Caller
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Layers, Overrides
from guardcal.domain.rules import PolicyRule
from guardcal.runtime import clock
from guardcal.runtime.commands.recalibration import recalibrate_if_possible
from guardcal.runtime.service import Service
from guardcal.workflows import policy
from guardcal.workflows.policy import AppliedRules as AppliedRules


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
    service: Service, rules: Sequence[PolicyRule], caller: Caller, *, dry_run: bool
) -> AppliedRules:
    if dry_run:
        return policy.preview_rules(service.database, rules, clock.now())
    return policy.replace_rules(service.database, rules, caller, clock.now())
