"""Store a database of each engine, which every later release must open.

Run from the repository's root when a release changes what is stored:
python -m scripts.freeze_databases NAME
"""

import json
import lzma
import sys
import tempfile
from datetime import UTC, datetime, timedelta

import numpy as np

from tests.support import released
from tests.support.postgres import Postgres
from tests.support.receiver import Receiver
from tests.support.server import Server, eventually
from tests.support.simulate import benign

SERVICE_ROUTES = ("thresholds", "sources", "alerts", "events", "keys", "policy")
STREAM_ROUTES = ("threshold", "history", "scores", "policy", "interval", "drift")


def fill(server):
    """Something in every table, and a stream in every status."""
    rng = np.random.default_rng(1)
    server.call("PATCH", "/v1/policy", {"max_age_seconds": None, "stale_after_seconds": None})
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


def replies(server):
    urls = [f"/v1/{route}" for route in SERVICE_ROUTES] + [
        f"/v1/sources/{stream['source']}/{route}?detector={stream['detector']}"
        for stream in server.call("GET", "/v1/sources")["sources"]
        for route in STREAM_ROUTES
    ]
    return {url: server.http.get(url).raise_for_status().json() for url in urls}


def freeze(database_url, path):
    with (
        Receiver(lambda _: (500, {})) as receiver,
        Server(database_url, **released.SETTINGS, **receiver.settings) as server,
    ):
        expected = fill(server) | {"replies": replies(server)}
        expected["undelivered"] = eventually(lambda: receiver.received)[0].headers["webhook-id"]
        server.stop()
    released.save(database_url, path.with_suffix(".xz"))
    path.with_suffix(".json.xz").write_bytes(lzma.compress(json.dumps(expected).encode()))


def main():
    folder = released.FOLDER / sys.argv[1]
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres:
        freeze(f"sqlite:///{scratch}/guardcal.db", folder / "sqlite")
        freeze(postgres.new_database(), folder / "postgres")


if __name__ == "__main__":
    main()
