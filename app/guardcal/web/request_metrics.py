"""Counting and timing this process's requests."""

import os
import time
from collections.abc import Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from guardcal.domain.batch import Receipt
from guardcal.web.methods import METHODS

ROUTE = "guardcal.route"
"""Where in the scope a request that skips the router leaves its route's template."""

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10)


class Meters:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        requests = Histogram(
            "guardcal_http_request_duration_seconds",
            "Time taken to answer requests.",
            ["method", "route", "status"],
            buckets=_BUCKETS,
            registry=self._registry,
        )
        self._requests = cache(requests.labels)
        self._accepted = Counter(
            "guardcal_scores_accepted", "Scores stored.", registry=self._registry
        )
        self._duplicates = Counter(
            "guardcal_scores_duplicate", "Scores with an id seen before.", registry=self._registry
        )
        self._late = Counter(
            "guardcal_scores_late", "Scores stored as backfill.", registry=self._registry
        )

    def count_request(self, scope: Scope, status: int, seconds: float) -> None:
        # Templates and known methods only, so that callers cannot add series.
        route = scope.get(ROUTE) or getattr(scope.get("route"), "path_format", "other")
        method = scope["method"] if scope["method"] in METHODS else "other"
        self._requests(method, route, status).observe(seconds)

    def count_scores(self, *receipts: Receipt) -> None:
        new = [receipt for receipt in receipts if not receipt.replayed]
        self._accepted.inc(sum(receipt.accepted for receipt in new))
        self._duplicates.inc(sum(receipt.duplicates for receipt in new))
        self._late.inc(sum(receipt.late for receipt in new))

    def collect(self) -> Iterator[Metric]:
        """The request metrics; with several workers, summed over them all."""
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            yield from MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call]
            return
        for family in self._registry.collect():
            family.samples = [s for s in family.samples if not s.name.endswith("_created")]
            yield family


class Metered:
    def __init__(self, app: ASGIApp, meters: Meters) -> None:
        self._app, self._meters = app, meters

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()

        async def noting(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._meters.count_request(scope, message["status"], time.perf_counter() - started)
            await send(message)

        return await self._app(scope, receive, noting)
