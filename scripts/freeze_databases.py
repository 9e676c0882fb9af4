"""Store a database of each engine, which every later release must open.

Run from the repository's root when a release changes what is stored:
python -m scripts.freeze_databases NAME [--incidents | --fleet] [--app CHECKOUT/app]
"""

import argparse
import json
import lzma
import os
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from scripts import fleet_streams, incident_streams
from tests.support import released
from tests.support.postgres import Postgres
from tests.support.receiver import Receiver
from tests.support.server import Server, eventually
from tests.support.simulate import benign

SERVICE_ROUTES = ("thresholds", "sources", "alerts", "events", "keys", "policy")
STREAM_ROUTES = ("threshold", "history", "scores", "policy", "interval", "drift")


def fill_tables(server):
    """Something in every table, and a stream in every status."""
    rng = np.random.default_rng(1)
    server.call("PATCH", "/v1/policy", {"flag": "below"}, detector="org/model@v2")
    steady, shifted = server.stream("steady"), server.stream("shifted")
    steady.post_in(200, benign(rng, 600))
    steady.post([{"score": 0.002, "id": "r1", "group": "ü", "tags": {"language": "de"}}])
    steady.post([0.001], observed_at=(datetime.now(UTC) - timedelta(days=2)).isoformat())
    steady.post([0.9, 0.001], label="attack")
    steady.call("POST", "/reviews", {"reviews": [{"id": "r1", "label": "benign"}]})
    shifted.set_policy(on_drift="tighten")
    shifted.post_in(200, np.concatenate([benign(rng, 600), benign(rng, 600, shift=2)]))
    pinned = server.stream("steady", "org/model@v2")
    pinned.post(benign(rng, 200))
    pinned.call("PUT", "/pin", {"threshold": 0.0001, "note": "launch"})
    server.stream("deleted").post([0.5])
    server.stream("deleted").call("DELETE", "")
    post = {
        "url": "/v1/sources/new/scores?wait=true",
        "content": '{"scores": [0.1, 0.2]}',
        "headers": {"Content-Type": "application/json", "Idempotency-Key": "first"},
    }
    server.http.post(**post).raise_for_status()
    return {"key": server.new_key(["read"], ["steady"])["key"], "post": post}


def replies(server, stream_routes, **listing):
    urls = [f"/v1/{route}" for route in SERVICE_ROUTES] + [
        f"/v1/sources/{stream['source']}/{route}?detector={stream['detector']}"
        for stream in server.call("GET", "/v1/sources", **listing)["sources"]
        for route in stream_routes
    ]
    return {url: server.http.get(url).raise_for_status().json() for url in urls}


def record_tables(server):
    return fill_tables(server) | {"replies": replies(server, STREAM_ROUTES)}


def record_incidents(server):
    """Of the scores, only which are in each window: whole exports would double the set's size."""
    incident_streams.fill(server)
    sources = [stream["source"] for stream in server.call("GET", "/v1/sources")["sources"]]
    return {
        "replies": replies(server, [route for route in STREAM_ROUTES if route != "scores"]),
        "windows": {source: released.window_runs(server.stream(source)) for source in sources},
    }


def record_fleet(server):
    fleet_streams.fill(server)
    found = replies(server, ("threshold", "history", "policy", "interval"), panels=True)
    more = ("/v1/policy/rules", "/v1/panel-thresholds", "/v1/attacks?detector=default")
    return {"replies": found | {url: server.http.get(url).json() for url in more}}


def freeze(database_url, path, record):
    with (
        Receiver(lambda _: (500, {})) as receiver,
        Server(database_url, **released.SETTINGS, **receiver.settings) as server,
    ):
        server.call("PATCH", "/v1/policy", {"max_age_seconds": None, "stale_after_seconds": None})
        expected = record(server)
        expected["undelivered"] = eventually(lambda: receiver.received)[0].headers["webhook-id"]
        server.stop()
    released.save(database_url, path.with_suffix(".xz"))
    path.with_suffix(".json.xz").write_bytes(lzma.compress(json.dumps(expected).encode()))


def main():
    parser = argparse.ArgumentParser(description="Store a database of each engine.")
    parser.add_argument("name", help="the new folder in tests/storage/released")
    for kind, record in ("incidents", record_incidents), ("fleet", record_fleet):
        help = f"store the streams of {kind.removesuffix('s')}_streams.py"
        parser.add_argument(
            f"--{kind}", dest="record", action="store_const", const=record, help=help
        )
    parser.add_argument("--app", type=Path, help="run the server from this checkout's app folder")
    options = parser.parse_args()
    if options.app:
        if not (options.app / "guardcal").is_dir():
            parser.error(f"{options.app} holds no guardcal package")
        os.environ["PYTHONPATH"] = str(options.app.resolve())
    record = options.record or record_tables
    folder = released.FOLDER / options.name
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres:
        freeze(f"sqlite:///{scratch}/guardcal.db", folder / "sqlite", record)
        freeze(postgres.new_database(), folder / "postgres", record)


if __name__ == "__main__":
    main()
