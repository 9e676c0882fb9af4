"""Waiting, after a write, until the stream's threshold reflects it."""

from collections.abc import Iterable
from contextlib import suppress

from guardcal.domain.calibration.record import Threshold
from guardcal.domain.errors import NotFoundError, UnavailableError
from guardcal.runtime.service import Service
from guardcal.storage.codecs import RECORD


def recalibrated(service: Service, stream_id: int) -> Threshold:
    """The threshold once everything committed so far has been taken in."""
    return RECORD.validate_json(service.calibrator.catch_up(stream_id))


def recalibrate_if_possible(service: Service, stream_ids: Iterable[int]) -> None:
    """For a write whose reply holds no threshold.

    The write is already stored, so a failure here must not fail the request. The background
    loop recalibrates later.
    """
    for stream_id in stream_ids:
        with suppress(UnavailableError, NotFoundError):
            service.calibrator.catch_up(stream_id)
