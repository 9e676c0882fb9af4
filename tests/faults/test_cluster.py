"""A Citus cluster that is filled, sharded while it serves, broken and grown.

Debian has no Citus, so these are skipped, in CI too, unless the Postgres on PATH has it.
"""

import subprocess
import time
from contextlib import closing
from functools import partial

import pytest

from guardcal.domain.errors import GuardcalError
from guardcal.storage.db import shards
from guardcal.storage.db.database import Database
from guardcal.storage.db.migrate import migrate
from tests.support import citus
from tests.support.clocked import Clocked
from tests.support.load import Writers, replicas, sql, stored
from tests.support.oracle import oracle_threshold
from tests.support.postgres import binaries
from tests.support.scrape import Scrape
from tests.support.server import GUARDCAL, environment, eventually

SOURCES = [f"s{number}" for number in range(8)]


@pytest.fixture(autouse=True)
def needs_citus():
    if not citus.is_installed():
        pytest.skip("needs Citus in the Postgres whose initdb is on PATH")


def test_each_missing_step_is_named_and_nothing_is_changed():
    def refusal(node):
        with closing(Database(node.url())) as database, pytest.raises(GuardcalError) as raised:
            migrate(database, distribute=True)
        assert node.run("SELECT to_regclass('streams')") == [(None,)]
        return str(raised.value)

    with citus.Node(fsync=False) as first, citus.Node(fsync=False) as second:
        assert "CREATE EXTENSION citus" in refusal(first)
        for node in (first, second):
            node.run("CREATE EXTENSION citus")
        assert "citus_set_coordinator_host" in refusal(first)
        first.run(f"SELECT citus_set_coordinator_host('127.0.0.1', {first.port})")
        assert "citus_add_node" in refusal(first)
        first.run(f"SELECT citus_add_node('127.0.0.1', {second.port})")
        assert "this is a Citus worker" in refusal(second)


@pytest.mark.timeout(900)
def test_sharding_killing_and_rebalancing_under_writers_loses_nothing():
    with (
        citus.Cluster(fsync=False, **{"citus.shard_count": 12}) as cluster,
        replicas(2, cluster.url, publish_seconds=0.2) as servers,
    ):
        url, coordinator = cluster.url, cluster.coordinator
        servers[0].call("PATCH", "/v1/policy", {"window_size": 1_000_000})
        with Writers(servers, SOURCES) as writers:
            writers.wait_for(100)
            for _ in range(2):
                assert distribute(url).count("6 on 127.0.0.1") == 2
                writers.wait_for(20)
            assert coordinator.run("SELECT pg_relation_size('scores')") == [(0,)]

            for node in [*cluster.workers, coordinator, *cluster.workers]:
                node.kill()
                for server in servers:
                    assert all(server.stream(source).get()["threshold"] for source in SOURCES)
                    assert Scrape(server.http).value("database_up") == 0
                time.sleep(1)
                node.start()
                writers.wait_for(60)

            cluster.add_worker()
            coordinator.run("SELECT citus_rebalance_start()")
            coordinator.run("SELECT citus_rebalance_wait()")
            assert distribute(url).count("4 on 127.0.0.1") == 3
            writers.wait_for(60)

        assert writers.outcomes[503]
        for source in SOURCES:
            scores = stored(url, source)
            assert sorted(scores) == sorted(writers.acknowledged[source])
            for server in servers:
                eventually(partial(serves_all, server.stream(source), scores), 60)
            (report,) = servers[0].call("GET", "/v1/report", source=source)["streams"]
            assert report["scores"] == len(scores)
        assert not sql(url, "SELECT 1 FROM stream_state WHERE failed_at IS NOT NULL")
        eventually(lambda: Scrape(servers[0].http).sources("threshold") == set(SOURCES), 60)
        for server in servers:
            assert "Traceback" not in server.log, server.log
        print(dict(writers.outcomes), sum(map(len, writers.acknowledged.values())), "scores")


@pytest.mark.timeout(400)
def test_a_dump_is_sharded_again_on_another_cluster(tmp_path):
    dump, small = tmp_path / "dump", {"workers": 1, "fsync": False, "citus.shard_count": 2}
    with citus.Cluster(**small) as old, citus.Cluster(**small) as new:
        with closing(Database(old.url)) as database:
            migrate(database, distribute=True)
            Clocked(database, "chat").post([0.1, 0.2])
        for program, *arguments in (
            ("pg_dump", "--format=custom", "--file", dump, old.url),
            ("pg_restore", "--no-owner", "--single-transaction", "-d", new.url, dump),
        ):
            subprocess.run([binaries() / program, *arguments], check=True)
        with closing(Database(new.url)) as database:
            migrate(database)
        assert stored(new.url, "chat") == [0.1, 0.2]
        managed = "SELECT logicalrelid::text, partmethod::text FROM pg_dist_partition ORDER BY 1"
        assert sql(new.url, managed) == sql(old.url, managed)


def distribute(url):
    command, env = [GUARDCAL, "migrate", "--distribute"], environment(database_url=url)
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(table in done.stdout for table in shards.SHARDED)
    return done.stdout


def serves_all(stream, scores):
    record = stream.get()
    return (record["n"], record["threshold"]) == (len(scores), oracle_threshold(scores))
