"""What a stream writes besides its scores: WAL for a trickle, and history when it is busy."""

import time
import uuid
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import numpy as np
import psycopg

from benchmarks.speed import load
from benchmarks.speed.report import alone, compared
from guardcal.storage import history
from guardcal.storage.codecs import RECORD
from guardcal.storage.db.database import Database
from guardcal.storage.db.migrate import migrate
from tests.support.server import Server
from tests.support.simulate import Simulated, benign

CHECKPOINT_SECONDS = 300
"""Postgres's default. After a checkpoint, the first change to a page logs all of it."""
SPEED_UP = 5
SECONDS_A_DAY = 86_400
OLD_RECEIPTS = """
INSERT INTO receipts (stream_id, idempotency_key, digest, accepted, duplicates, created_at)
SELECT id, key, sha256(''), 1, 0, now() FROM streams, unnest(%s::text[]) AS key
"""

PUBLISH_EVERY = timedelta(seconds=5)
VERSIONS_IN_90_DAYS = timedelta(days=90) // PUBLISH_EVERY
PACKS = 6
COPY_TO_TWIN = "INSERT INTO twin SELECT * FROM history WHERE version > %s ORDER BY 2"
BOTH_SIZES = "SELECT pg_total_relation_size('history'), pg_total_relation_size('twin')"


def rising():
    """Like the clients' keys, a ULID or a version 7 UUID."""
    return f"{time.time_ns() // 1000:014x}{uuid.uuid4().hex[:18]}"


def measure_wal(postgres, _):
    name = "WAL for one score a second"
    yield alone(name, trickle(postgres, rising), "bytes", at_most=1_500)
    scattered = trickle(postgres, lambda: uuid.uuid4().hex)
    yield alone(f"{name}, with random ids and keys", scattered, "bytes", at_most=1_500)


def trickle(postgres, unique):
    """From one checkpoint to the next, with the posts and the service's pacing sped up alike."""
    rng = np.random.default_rng(0)
    position = "SELECT pg_current_wal_insert_lsn() - '0/0'"

    def item():
        details = {"id": unique(), "group": f"user-{rng.integers(2_000)}"}
        return {"score": benign(rng, 1)[0], **details, "tags": {"lang": "en"}}

    with (
        Server(postgres.new_database(), publish_seconds=5 / SPEED_UP) as server,
        psycopg.connect(server.database_url, autocommit=True) as connection,
    ):
        # The indexes start with a day's entries, since a small one has few pages to log.
        stream = server.stream("trickle")
        stream.post_in(10_000, [item() for _ in range(SECONDS_A_DAY)])
        connection.execute(OLD_RECEIPTS, [[unique() for _ in range(SECONDS_A_DAY)]])
        server.call("GET", "/v1/report")  # The hourly totals catch up.
        for settling in ("ANALYZE", "VACUUM", "CHECKPOINT"):
            connection.execute(settling)
        (before,), started = connection.execute(position).fetchone(), time.monotonic()
        for second in range(CHECKPOINT_SECONDS):
            time.sleep(max(started + second / SPEED_UP - time.monotonic(), 0))
            body, key = {"scores": [item()]}, {"Idempotency-Key": unique()}
            stream.request("POST", "/scores", json=body, headers=key).raise_for_status()
        load.calibrated(server.database_url)
        return float(connection.execute(position).fetchone()[0] - before) / CHECKPOINT_SECONDS


def busy_versions(count):
    """Of a stream with groups and attacks that gets 200 scores a second."""
    rng, stream, version = np.random.default_rng(0), Simulated(), None
    stream.post(benign(rng, 200, 4), attack=True)
    stream.post(benign(rng, 10_000))
    while count:
        stream.now += PUBLISH_EVERY * rng.uniform(0.8, 0.9)
        record = stream.post(benign(rng, 1_000), groups=rng.integers(1, 3_000, 1_000))
        if record.version != version:
            version, count = record.version, count - 1
            yield stream.published


def later(published, version):
    """The same record as another version, with the time and the seq that would go with it."""
    record = published.record
    number = version - record.version
    at = record.computed_at + number * PUBLISH_EVERY
    bounds = replace(published.bounds, through=published.bounds.through + number * 1_000)
    record = replace(record, version=version, computed_at=at)
    return replace(published, record=record, bounds=bounds), RECORD.dump_json(record).decode()


def measure_history(postgres, _):
    """The growth of the table, its indexes and its TOAST, against a row for each version.

    Each pack is compressed alone, so one pack's worth of real versions serves for all of them.
    """
    size = history.PACK_SIZE
    run, url, sizes = list(busy_versions(size)), postgres.new_database(), []
    with closing(Database(url)) as database, psycopg.connect(url, autocommit=True) as connection:
        migrate(database)
        connection.execute("CREATE TABLE twin (LIKE history INCLUDING ALL)")
        for pack in range(2 * PACKS):
            with database.write() as writing:
                for version, published in enumerate(run, pack * size + 1):
                    history.add(writing, 1, *later(published, version))
            connection.execute(COPY_TO_TWIN, [pack * size])
            connection.execute("VACUUM history")  # Autovacuum has over an hour for this.
            sizes.append(connection.execute(BOTH_SIZES).fetchone())
    # The first half reaches the size at which the room that packing frees is used again.
    growth = np.subtract(sizes[-1], sizes[PACKS - 1]) / PACKS / size
    packed, plain = growth * VERSIONS_IN_90_DAYS / 1e6
    yield alone("A busy stream's history in 90 days", packed, "MB", at_most=110)
    yield compared("That history / a row for each version", [packed], [plain], "MB", at_most=0.1)
