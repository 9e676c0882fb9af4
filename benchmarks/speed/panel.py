"""A panel of thirteen against one stream with the same ids, groups and tags."""

import json
import time
import uuid
from collections import defaultdict
from contextlib import closing
from functools import cache

import numpy as np

from benchmarks.speed import load
from benchmarks.speed.report import compared
from benchmarks.speed.shapes import detailed, timed_ingest
from guardcal.domain.names import StreamName
from guardcal.runtime import clock
from guardcal.runtime.settings import load_settings
from guardcal.storage import streams
from guardcal.storage.db.database import Database
from guardcal.web.api.bodies.panel_requests import parse_requests
from guardcal.web.api.bodies.scores import parse_batch
from guardcal.workflows.ingest import ingest
from guardcal.workflows.recalibrate import recalibrate
from tests.support.panels import correlated
from tests.support.server import Server
from tests.support.simulate import sigmoid

MEMBERS = [f"category-{number}" for number in range(13)]


@cache
def panel_body(number):
    rows = sigmoid(1.2 * correlated(np.random.default_rng(number), load.BATCH, len(MEMBERS)) - 6)
    requests = json.loads(load.detailed_body(number))["scores"]
    for request, row in zip(requests, rows.tolist(), strict=True):
        del request["score"]
        request["scores"] = dict(zip(MEMBERS, row, strict=True))
    return json.dumps({"requests": requests}).encode()


def to_panel(number):
    body = panel_body(number % load.BODIES).replace(b"@", uuid.uuid4().hex.encode())
    return f"/v1/sources/s{number % load.SOURCES}/panels/moderation/scores", body


def recalibrations(database, name, parse, request):
    """Milliseconds to add 1,000 to a full window in memory, and to read the window again."""
    settings, warm = load_settings(), None
    for number in range(10**6):
        batch = parse(request(number)[1], name, None, settings, clock.now())
        ingest(database, [batch], clock.now, settings.stream_limits)
        with database.read() as connection:
            stream_id = streams.require(connection, name)
        options = {"tuning": settings.tuning, "audience": settings.audience, "force": True}
        times = []
        for kept in (warm, None) if number >= 10 else (warm,):
            started = time.perf_counter()
            warm = recalibrate(database, stream_id, kept, now=clock.now(), **options).warm
            times.append((time.perf_counter() - started) * 1e3)
        if number >= 10:
            assert len(warm.evidence.window) == 10_000
            yield times


def measure(postgres, options):
    for number in range(load.BODIES):
        detailed(number), to_panel(number)
    rates = defaultdict(list)
    with Server(postgres.new_database(), admin_key=uuid.uuid4().hex) as server:
        server.call("PUT", "/v1/panels/moderation", {"detectors": dict.fromkeys(MEMBERS, 1)})
        for _ in range(options.rounds):
            for request in to_panel, detailed:
                rates[request].append(timed_ingest(postgres, server, request, options.seconds)[0])
    yield compared("A panel of 13 / a stream: ingest", *rates.values(), "a second", at_least=0.2)
    with closing(Database(server.database_url)) as database:
        panel = recalibrations(
            database, StreamName("w", "panel:moderation"), parse_requests, to_panel
        )
        stream = recalibrations(database, StreamName("w"), parse_batch, detailed)
        times = np.array([[next(panel), next(stream)] for _ in range(5 * options.rounds)])
    for kind, (ours, theirs) in zip(("warm", "cold"), times.T, strict=True):
        yield compared(
            f"A panel of 13 / a stream: {kind} recalibration", ours, theirs, "ms", at_most=20
        )
