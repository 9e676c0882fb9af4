"""From the panels that are wanted to the changes that they take. A panel's budget is policy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from guardcal.domain.access import Selection
from guardcal.domain.errors import ConflictError, InvalidInputError, NotFoundError
from guardcal.domain.names import WILDCARD, StreamName, matches
from guardcal.domain.panels import MAX_PANELS, PanelDefinition, detector_of, panel_of
from guardcal.domain.rules import Inheritance
from guardcal.storage import panels, policies, streams
from guardcal.storage.db.database import Connection
from guardcal.text.numbers import counted


@dataclass(frozen=True)
class PanelChange:
    """`old` is null for a panel that comes, and `new` for one that goes."""

    name: str
    old: PanelDefinition | None
    new: PanelDefinition | None


def defined_panels(inherited: Inheritance) -> list[PanelDefinition]:
    return [
        PanelDefinition(
            panel_of(detector), dict(weights), inherited.detectors.get(detector, {}).get("budget")
        )
        for detector, weights in sorted(inherited.panels.items())
    ]


def no_such_panel(name: str) -> NotFoundError:
    return NotFoundError(f"There is no panel {name}. GET /v1/panels lists them.")


def panel_changes(
    connection: Connection, old: Inheritance, wanted: Sequence[PanelDefinition]
) -> list[PanelChange]:
    """Refuses any that stored requests could not follow."""
    if len(wanted) > MAX_PANELS:
        raise ConflictError(f"panels: the service holds at most {MAX_PANELS:,}.")
    before, after = ({p.name: p for p in each} for each in (defined_panels(old), wanted))
    pairs = (PanelChange(n, before.get(n), after.get(n)) for n in sorted(before | after))
    changes = [change for change in pairs if change.old != change.new]
    for change in changes:
        members = [set(each.detectors) if each else None for each in (change.old, change.new)]
        if members[0] != members[1] and (
            sources := panels.sources_using(
                connection, detector_of(change.name), posted=all(members)
            )
        ):
            raise ConflictError(f"panels.{change.name}: {_in_use(change, len(sources))}")
    return changes


def _in_use(change: PanelChange, count: int) -> str:
    sources, detector = counted(count, "source"), detector_of(change.name)
    if change.old is None:
        return f"{detector} is a plain detector of {sources}. Choose another name."
    delete = f"DELETE /v1/panels/{change.name} deletes it with its requests."
    if change.new is None:
        return f"is left out, but holds the requests of {sources}. {delete}"
    return (
        f"holds the requests of {sources}, so its members must stay "
        f"{', '.join(map(repr, change.old.detectors))}. Give the new members a new panel, and "
        f"move the guardrails over. {delete}"
    )


def with_panels(inherited: Inheritance, changes: Sequence[PanelChange]) -> Inheritance:
    """Refuses a panel that could never certify."""
    detectors, weights = dict(inherited.detectors), dict(inherited.panels)
    for change in changes:
        detector, new = detector_of(change.name), change.new
        own = {f: value for f, value in detectors.get(detector, {}).items() if f != "budget"}
        detectors[detector] = own | ({"budget": new.budget} if new and new.budget else {})
        if new:
            weights[detector] = new.detectors
        else:
            del weights[detector]
    inherited = replace(inherited, detectors=detectors, panels=weights)
    for panel in (change.new for change in changes if change.new):
        whose = f"a panel of {len(panel.detectors)}"
        try:
            inherited.check(StreamName(WILDCARD, detector_of(panel.name)), {}, whose)
        except InvalidInputError as error:
            raise InvalidInputError(
                f"panels.{panel.name}: {error} Set that first, as the policy of detector "
                f"{detector_of(panel.name)}, or raise the budget."
            ) from None
    return inherited


def overruled(inherited: Inheritance) -> dict[str, list[int]]:
    """For each panel, the rules that give some source another budget. They count from 1."""
    budgets = [
        (n, rule) for n, rule in enumerate(inherited.index.rules, 1) if "budget" in rule.policy
    ]
    found = {
        panel.name: [
            number
            for number, rule in budgets
            if rule.policy["budget"] != panel.budget
            and matches(detector_of(panel.name), rule.detector)
        ]
        for panel in defined_panels(inherited)
        if panel.budget
    }
    return {name: numbers for name, numbers in found.items() if numbers}


def store_panels(
    connection: Connection, changes: Sequence[PanelChange], new: Inheritance
) -> list[int]:
    """Gives the ids of those panels' streams."""
    stream_ids: list[int] = []
    for change in changes:
        detector = detector_of(change.name)
        policies.save(connection, detector, new.detectors[detector])
        if change.new:
            panels.save(connection, detector, change.new.detectors)
            if not panels.set_members(connection, detector, change.new.detectors):
                # A first request has come since the check.
                raise ConflictError(f"panels.{change.name}: {_in_use(change, 1)}")
        else:
            panels.delete(connection, detector)
        stream_ids += streams.names(connection, Selection(detector=detector))
    return stream_ids
