"""Reading stored scores for an audit."""

from collections.abc import Sequence

from guardcal.domain.access import Selection
from guardcal.runtime.service import Service
from guardcal.storage.scores.audit_samples import StoredAuditScores, read_for_audit


def scores_to_audit(
    service: Service, visible: Selection, sources: Sequence[str], newest: int | None
) -> StoredAuditScores:
    with service.database.read() as connection:
        return read_for_audit(connection, visible, sources, newest)
