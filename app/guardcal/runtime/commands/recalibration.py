"""Waiting, after a write, until the stream's threshold reflects it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from guardcal.domain.calibration.record import Threshold
from guardcal.domain.errors import NotFoundError, UnavailableError
from guardcal.domain.names import StreamName
from guardcal.runtime.queries.streams import id_of
from guardcal.runtime.service import Service
from guardcal.storage.codecs import RECORD
from guardcal.text.labels import CHANGE_PENDING


def recalibrated(service: Service, stream_id: int) -> Threshold:
    """The threshold once everything committed so far has been taken in."""
    return RECORD.validate_json(service.calibrator.catch_up(stream_id))


def served_now(service: Service, name: StreamName) -> Threshold:
    """The threshold as this process serves it, which needs no recalibration if it has had one."""
    entry = service.thresholds.get(name)
    if entry is None:
        return recalibrated(service, id_of(service, name))
    return RECORD.validate_json(entry.body)


def recalibrated_or_pending(service: Service, stream_id: int, before: Threshold) -> Threshold:
    """For a write whose reply is the threshold. An error would say that it had not been stored."""
    try:
        return recalibrated(service, stream_id)
    except UnavailableError:
        statement = f"{CHANGE_PENDING} {before.statement}"
        return replace(before, warnings=(*before.warnings, "change_pending"), statement=statement)


def recalibrate_if_possible(service: Service, stream_ids: Iterable[int]) -> None:
    """For a write whose reply holds no threshold.

    The write is already stored, so a failure here must not fail the request. The background
    loop recalibrates later.
    """
    for stream_id in stream_ids:
        with suppress(UnavailableError, NotFoundError):
            service.calibrator.catch_up(stream_id)
