"""PgBouncer is pointed at a copy that lacks the latest writes, and no connection breaks."""

import shutil
import subprocess
from contextlib import closing

import pytest

from guardcal.storage import states
from guardcal.storage.db.database import Database, SwitchedError
from guardcal.storage.db.migrate import migrate
from guardcal.storage.scores import sums
from guardcal.workflows.add_up import add_up
from tests.support.clocked import Clocked
from tests.support.incidents import traffic
from tests.support.load import sql
from tests.support.oracle import oracle_threshold
from tests.support.pgbouncer import pooled, switch
from tests.support.postgres import AS_USER, Postgres
from tests.support.server import Server, eventually

KEYED = {"admin_key": "admin-key-for-tests"}


def copy_of(postgres):
    """As a standby is made, so every object keeps its oid."""
    copy = Postgres(fsync=False)
    shutil.rmtree(copy.folder / "data")
    options = ["--no-sync", "--checkpoint=fast", "-d", postgres.url(), "-D", copy.folder / "data"]
    subprocess.run([postgres.bin / "pg_basebackup", *options], check=True, cwd="/", **AS_USER)
    return copy


def test_every_cache_follows_though_new_writes_have_taken_the_same_numbers(own_postgres):
    url = own_postgres.new_database()
    kept, refill = traffic(300).tolist(), traffic(300, seed=1).tolist()
    lost = traffic(300, shift=0.5, seed=2).tolist()
    with pooled(url) as through, Server(through, **KEYED) as server:
        short, refilled = server.stream("short"), server.stream("refilled")
        for stream in (short, refilled):
            stream.post(kept)
        with copy_of(own_postgres) as standby:
            short.post(lost)
            refilled.post(lost)
            lost_key = server.client(server.new_key()["key"])
            assert lost_key.get("/v1/thresholds").status_code == 200
            # The same seqs, revisions and key id, as another replica would have written them.
            direct = standby.url(url.rpartition("/")[2])
            with Server(direct, **KEYED) as other:
                expected = other.stream("refilled").post(refill)
                new_key = server.client(other.new_key()["key"])
            assert expected["threshold"] != refilled.get()["threshold"]

            switch(through, standby)
            # At once, before any poll can have noticed.
            assert short.post([0.0])["threshold"] == oracle_threshold([*kept, 0.0])
            assert refilled.get() == expected
            assert refilled.post([0.0])["threshold"] == oracle_threshold([*kept, *refill, 0.0])
            eventually(lambda: lost_key.get("/v1/thresholds").status_code == 401)
            assert new_key.get("/v1/thresholds").status_code == 200
            assert "restarted or replaced" in server.log
            assert "unavailable" not in server.log


@pytest.mark.parametrize("work", ["recalibrating", "adding up"])
def test_work_read_from_one_database_is_not_committed_to_another(postgres, monkeypatch, work):
    url = postgres.new_database()
    with closing(Database(url)) as database:
        migrate(database)
        stream = Clocked(database, "a")
        stream.post(traffic(200))

        def restore_in_place_after(read):
            def switching(*arguments, **options):
                found = read(*arguments, **options)
                sql(url, "ALTER TABLE streams RENAME TO replaced")
                sql(url, "CREATE TABLE streams AS SELECT * FROM replaced")
                return found

            return switching

        before = sql(url, "SELECT revision FROM stream_state")
        monkeypatch.setattr(states, "load", restore_in_place_after(states.load))
        monkeypatch.setattr(sums, "by_hour", restore_in_place_after(sums.by_hour))
        with pytest.raises(SwitchedError):
            stream.wait() if work == "recalibrating" else list(add_up(database, 1, stream.now))
        assert sql(url, "SELECT revision FROM stream_state") == before
        assert not sql(url, "SELECT 1 FROM hourly_totals")
