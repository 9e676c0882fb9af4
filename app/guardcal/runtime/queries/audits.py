"""Reading stored scores for an audit."""

from collections.abc import Sequence

from guardcal.domain.access import Selection
from guardcal.runtime.service import Service
from guardcal.storage.scores.audit_samples import Evidence, read_evidence


def scores_to_audit(
    service: Service, visible: Selection, sources: Sequence[str], newest: int | None
) -> Evidence:
    with service.database.read() as connection:
        return read_evidence(connection, visible, sources, newest)
