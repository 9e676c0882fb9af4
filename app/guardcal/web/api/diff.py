"""Comparing a new detector with the one that it would replace."""

from typing import Annotated

from fastapi import APIRouter, Query

from guardcal.domain.access import Selection
from guardcal.domain.analysis.rollout import FleetDiff
from guardcal.domain.names import DetectorName
from guardcal.runtime.queries.diff import diff_detectors
from guardcal.web.dependencies import Reader, TheService
from guardcal.web.fields import ConfidenceQuery, SourceFilter
from guardcal.web.turns import slow_read

router = APIRouter(tags=["Rollouts"])


@router.get("/v1/diff")
@slow_read
def get_diff(
    caller: Reader,
    service: TheService,
    old: Annotated[DetectorName, Query(description="The detector in use.")],
    new: Annotated[DetectorName, Query(description="The detector that would replace it.")],
    source: SourceFilter = None,
    confidence: ConfidenceQuery = 0.95,
) -> FleetDiff:
    """Both detectors on the same request ids, each at the threshold that it serves now."""
    return diff_detectors(service, Selection(caller.sources, source), old, new, confidence)
