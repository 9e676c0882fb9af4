"""A database that answers, and cannot store any more."""

import os
import resource
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.support.incidents import traffic
from tests.support.postgres import Postgres, scratch_folder
from tests.support.scrape import Scrape
from tests.support.server import eventually


def health(server):
    scrape = Scrape(server.http)
    status = server.call("GET", "/readyz")["status"]
    return status, scrape.value("database_up"), scrape.value("database_full")


def check_that_it_says_so_and_recovers(server, full_disk):
    stream, body = server.stream("a"), {"scores": traffic(2_000).tolist()}
    stream.post(traffic(200))
    assert health(server) == ("ok", 1, 0)
    with full_disk:
        eventually(lambda: stream.request("POST", "/scores", json=body).status_code == 503)
        assert health(server) == ("degraded", 0, 1)
        # With no more posts to fail, it is the probe that keeps it so.
        failures = server.log.count("A query failed")
        eventually(lambda: server.log.count("A query failed") > failures)
        assert health(server) == ("degraded", 0, 1)
        assert stream.get("/history")["thresholds"]
        assert Scrape(server.http).value("threshold", source="a") is not None
    eventually(lambda: health(server) == ("ok", 1, 0), 30)
    assert stream.call("POST", "/scores", body)["accepted"] == 2_000
    assert server.log.count("is its disk full?") == 1
    assert "Traceback" not in server.log


def test_sqlite_at_a_limit_on_file_size(start_server, new_database):
    server = start_server(new_database("sqlite"))

    @contextmanager
    def limited():
        process = psutil.Process(server.process.pid)
        was = process.rlimit(resource.RLIMIT_FSIZE)
        wal = Path(server.database_url.removeprefix("sqlite:///") + "-wal").stat().st_size
        process.rlimit(resource.RLIMIT_FSIZE, (wal, was[1]))
        yield
        process.rlimit(resource.RLIMIT_FSIZE, was)

    check_that_it_says_so_and_recovers(server, limited())


@pytest.fixture
def small_disk():
    folder = scratch_folder()
    options = f"size=16m,mode=700,uid={folder.stat().st_uid}"
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], check=False)
    if mount.returncode:
        folder.rmdir()
        pytest.skip("Needs the right to mount a tmpfs.")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)
    folder.rmdir()


def test_postgres_on_a_full_disk(start_server, small_disk):
    @contextmanager
    def filled():
        room = os.statvfs(small_disk)
        (small_disk / "filler").write_bytes(bytes(room.f_bavail * room.f_frsize))
        yield
        (small_disk / "filler").unlink()

    with Postgres(fsync=False) as postgres:
        with psycopg.connect(postgres.url(), autocommit=True) as admin:
            admin.execute(f"CREATE TABLESPACE small LOCATION '{small_disk}'")
            admin.execute("CREATE DATABASE cramped TABLESPACE small")
        check_that_it_says_so_and_recovers(start_server(postgres.url("cramped")), filled())
