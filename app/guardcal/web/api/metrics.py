"""Prometheus metrics. Those of streams come from stored state, so every replica agrees."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import get_args

from anyio import CapacityLimiter, move_on_after, to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily

from guardcal.domain.access import Caller
from guardcal.domain.alerts import Alert
from guardcal.domain.calibration.record import Status, Threshold
from guardcal.domain.calibration.traffic.summary import Summary
from guardcal.domain.errors import UnavailableError
from guardcal.runtime import clock
from guardcal.runtime.queries.metrics import PendingWork, stored_metrics
from guardcal.runtime.service import Service
from guardcal.storage.metrics import StreamMetrics
from guardcal.web.api.level_and_member_metrics import budget_parts
from guardcal.web.dependencies import Reader, TheService

router = APIRouter(tags=["Operations"])

DATABASE_WAIT_SECONDS = 5
"""Half of the time that Prometheus gives a scrape by default."""

# Not the requests' threads: when those are all busy, a scrape is needed most.
_reading, _writing = CapacityLimiter(1), CapacityLimiter(1)

_LABELS = ["source", "detector"]
_PER_STREAM: dict[str, tuple[str, Callable[[Threshold, Summary], float | None]]] = {
    "threshold": ("The threshold being served.", lambda r, _: r.threshold),
    "budget_ratio": ("The highest acceptable false-positive rate.", lambda r, _: r.budget),
    "window_scores": ("Scores in the window.", lambda r, _: r.n),
    "benign_median": ("Median of the current scores.", lambda _, s: s.median.current.value),
    "benign_p99": ("p99 of the current scores.", lambda _, s: s.p99.current.value),
    "baseline_median": ("Median of the baseline.", lambda _, s: s.median.baseline.value),
    "baseline_p99": ("p99 of the baseline.", lambda _, s: s.p99.baseline.value),
    "measured_scores": ("Recent scores that met a threshold.", lambda _, s: s.measured_fpr.total),
    "measured_flags": ("Measured scores that were flagged.", lambda _, s: s.measured_fpr.count),
}


@dataclass(frozen=True)
class _Scrape:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(request: Request, caller: Reader, service: TheService) -> Response:
    """A key that is limited to some sources gets only its own streams' series."""
    stored = await _stored_if_available(service, caller)
    full = service.database.up and not service.database.writable
    up = bool(stored) and not full
    families = [*stored, _gauge("database_up", "Whether the database answers and has room.", up)]
    if caller.sees_everything:
        families += [_gauge("database_full", "Whether its storage refuses writes.", full)]
        families += [_info(service), *_clock(service)]
        families += request.app.state.meters.collect()
    text = await to_thread.run_sync(generate_latest, _Scrape(families), limiter=_writing)
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")


async def _stored_if_available(service: Service, caller: Caller) -> list[Metric]:
    """All or nothing: the rules take a missing alert as resolved if the database is up."""

    def read() -> list[Metric]:
        stored = stored_metrics(service, caller)
        work = _work(stored.work) if stored.work else ()
        return [
            *_streams(stored.streams),
            *budget_parts(stored.streams),
            *_alerts(stored.firing),
            *work,
        ]

    if service.database_up:
        with suppress(UnavailableError), move_on_after(DATABASE_WAIT_SECONDS):
            async with service.lanes.scrapes.turn(caller):
                return await to_thread.run_sync(read, abandon_on_cancel=True, limiter=_reading)
    return []


def _info(service: Service) -> Metric:
    family = GaugeMetricFamily("guardcal_info", "Where links lead.", labels=["public_url"])
    family.add_metric([service.settings.audience.base_url], 1)
    return family


def _clock(service: Service) -> Iterator[Metric]:
    yield _gauge("time_seconds", "The service's time: the database's.", clock.now().timestamp())
    readings = service.timekeeper.readings
    help = "How far the clock is ahead of the latest time that is trusted; negative if behind."
    yield _gauge("clock_jump_seconds", help, readings.jump.total_seconds() if readings else None)


def _streams(found: Iterable[StreamMetrics]) -> Iterator[Metric]:
    families = {name: _family(name, help) for name, (help, _) in _PER_STREAM.items()}
    status = _family("threshold_status", "1 for the stream's status.", "status")
    heard = _family("last_score_timestamp_seconds", "When a benign score last arrived.")
    for stream in found:
        labels = [stream.record.source, stream.record.detector]
        for name, (_, read) in _PER_STREAM.items():
            if (value := read(stream.record, stream.summary)) is not None:
                families[name].add_metric(labels, value)
        for each in get_args(Status):
            status.add_metric([*labels, each], each == stream.record.status)
        if stream.last_score_at:
            heard.add_metric(labels, stream.last_score_at.timestamp())
    yield from (*families.values(), status, heard)


def _alerts(firing: Iterable[Alert]) -> Iterator[Metric]:
    family = _family("alert_firing", "1 for each open alert.", "kind", "severity")
    help = "1 for each level or panel member that an open alert is about."
    parts = _family("alert_part", help, "kind", "level", "member")
    for alert in firing:
        labels = [alert.source, alert.detector, alert.kind]
        family.add_metric([*labels, alert.severity], 1)
        for level in alert.facts.get("levels", ()):
            parts.add_metric([*labels, level, ""], 1)
        for member in alert.facts.get("members", ()):
            parts.add_metric([*labels, "", member], 1)
    yield from (family, parts)


def _work(work: PendingWork) -> Iterator[Metric]:
    behind, oldest = work.recalibration, work.oldest_webhook_at
    yield _gauge("streams", "Streams stored.", behind.streams)
    yield _gauge("failing_streams", "Streams whose recalibration fails.", behind.failing_streams)
    yield _gauge("recalibration_backlog_scores", "Scores not yet taken in.", behind.unseen_scores)
    yield _gauge("recalibration_lag_seconds", "How long work has waited.", behind.lag_seconds)
    yield _gauge("webhooks_pending", "Notifications not yet delivered.", work.webhooks)
    help = "When the oldest undelivered notification was made."
    yield _gauge("oldest_webhook_timestamp_seconds", help, oldest.timestamp() if oldest else None)
    help = "1 if the last attempt to tell the channel failed."
    channels = GaugeMetricFamily("guardcal_channel_failing", help, labels=["channel"])
    for name, failing in work.channels_failing.items():
        channels.add_metric([name], failing)
    yield channels


def _family(name: str, help: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"guardcal_{name}", help, labels=[*_LABELS, *labels])


def _gauge(name: str, help: str, value: float | None) -> Metric:
    """With no value, it has no series."""
    return GaugeMetricFamily(f"guardcal_{name}", help, value)
