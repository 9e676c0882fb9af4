"""Changing stored scores: removing them, or relabelling them after a review."""

from collections.abc import Mapping

from guardcal.domain.access import Caller, Selection
from guardcal.domain.names import StreamName
from guardcal.domain.scores import Label
from guardcal.runtime import clock
from guardcal.runtime.commands.recalibration import recalibrate_if_possible
from guardcal.runtime.service import Service
from guardcal.storage.scores.rows import Criteria
from guardcal.workflows.remove import find, remove
from guardcal.workflows.review import Reviewed as Reviewed
from guardcal.workflows.review import review


def remove_matching(
    service: Service,
    selection: Selection,
    criteria: Criteria,
    caller: Caller,
    *,
    dry_run: bool,
    note: str | None = None,
) -> int:
    """How many scores were removed or, in a dry run, would be."""
    if dry_run:
        return sum(count for count, _, _ in find(service.database, selection, criteria).values())
    removed = remove(service.database, selection, criteria, caller, clock.now(), note)
    recalibrate_if_possible(service, removed)
    return sum(removed.values())


def store_reviews(
    service: Service, name: StreamName, labels: Mapping[str, Label], caller: Caller
) -> Reviewed:
    """`labels` is keyed by the scores' ids."""
    stream_id, reviewed = review(service.database, name, labels, caller, clock.now())
    recalibrate_if_possible(service, [stream_id])
    return reviewed
