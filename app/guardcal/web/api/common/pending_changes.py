"""The reply to a change that is answered with the threshold record."""

from typing import Any

from fastapi import Response

from guardcal.domain.calibration.record import Threshold

MAY_BE_PENDING: dict[int | str, dict[str, Any]] = {
    202: {"model": Threshold, "description": "Stored, but not yet served: see `change_pending`."}
}


def changed(record: Threshold, response: Response) -> Threshold:
    if "change_pending" in record.warnings:
        response.status_code = 202
    return record
