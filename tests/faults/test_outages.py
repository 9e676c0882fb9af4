"""One server with keys on, while things happen to its Postgres."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from tests.support import incidents
from tests.support.load import Writers, sql, stored
from tests.support.oracle import oracle_threshold
from tests.support.postgres import Postgres
from tests.support.scrape import Scrape
from tests.support.server import Server, eventually


@pytest.fixture(scope="module")
def server(own_postgres):
    with Server(own_postgres.new_database(), admin_key="admin-key-for-tests") as running:
        yield running


@contextmanager
def stopped(postgres):
    postgres.stop("immediate")
    try:
        yield
    finally:
        postgres.start()


@contextmanager
def read_only(postgres):
    def reload(change):
        with psycopg.connect(postgres.url(), autocommit=True) as connection:
            connection.execute(f"ALTER SYSTEM {change}")
            connection.execute("SELECT pg_reload_conf()")

    reload("SET default_transaction_read_only = on")
    try:
        yield
    finally:
        reload("RESET default_transaction_read_only")


def wait_until(server, status):
    eventually(lambda: server.call("GET", "/readyz") == {"status": status}, 60)


@pytest.mark.parametrize("outage", [stopped, Postgres.frozen, read_only])
def test_thresholds_outlast_an_outage_and_all_recovers_unaided(
    own_postgres, server, source, outage
):
    stream, busy = server.stream(source), f"{source}-busy"
    record = stream.post(incidents.traffic(200))
    key = server.new_key(sources=[source])["key"]
    with server.client(key) as guardrail, Writers([server], [busy]) as writers:
        assert guardrail.get(f"{stream.path}/threshold").json() == record
        writers.wait_for(5)
        with outage(own_postgres):
            # Reads do not wait for the outage to be noticed.
            assert guardrail.get(f"{stream.path}/threshold").json() == record
            wait_until(server, "degraded")
            assert guardrail.get("/v1/thresholds").json()["thresholds"] == [record]
            for refused in (
                guardrail.post(f"{stream.path}/scores", json={"scores": [0.1]}),
                guardrail.get(f"{stream.path}/history"),
                stream.request("GET", "/threshold", params={"detector": "unheard-of"}),
            ):
                assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
            assert guardrail.get(f"/v1/sources/{busy}/threshold").status_code == 403
            wrong = {"Authorization": f"Bearer {key}x"}
            assert guardrail.get(f"{stream.path}/threshold", headers=wrong).status_code == 401
            assert server.call("GET", "/healthz") == {"status": "ok"}
            assert Scrape(server.http).value("database_up") == 0
            eventually(lambda: writers.outcomes[503] >= 8)
        wait_until(server, "ok")
        writers.wait_for(5)

    assert sorted(stored(server.database_url, busy)) == sorted(writers.acknowledged[busy])
    assert stream.post(incidents.traffic(50, seed=1))["n"] == 250
    assert "Traceback" not in server.log


def test_a_restored_backup_replaces_what_a_running_server_remembers(own_postgres, server, source):
    url, folder = server.database_url, own_postgres.folder
    name, stream = url.rpartition("/")[2], server.stream(source)
    kept, lost, later = (incidents.traffic(200, seed=seed).tolist() for seed in range(3))
    backed_up = stream.post(kept)
    dump = [own_postgres.bin / "pg_dump", "--format=custom", "--file", folder / "dump", url]
    subprocess.run(dump, check=True)
    stream.post(lost)
    server.stream(f"{source}-lost").post(lost)

    with psycopg.connect(own_postgres.url(), autocommit=True) as admin:
        restored = own_postgres.new_database()
        restore = [own_postgres.bin / "pg_restore", "--no-owner", "-1", "-d", restored]
        subprocess.run([*restore, folder / "dump"], check=True)
        # Other scores under the seqs that the server has cached, as another replica would write.
        with Server(restored) as other:
            other.stream(source).post(later)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
        wait_until(server, "degraded")
        admin.execute(f"ALTER DATABASE {restored.rpartition('/')[2]} RENAME TO {name}")
    wait_until(server, "ok")

    eventually(lambda: stream.get()["threshold"] == oracle_threshold(kept + later))
    assert stream.get("/history")["thresholds"][-1] == backed_up
    assert stream.post([0.0])["threshold"] == oracle_threshold([*kept, *later, 0.0])
    assert server.stream(f"{source}-lost").request("GET", "/threshold").status_code == 404


def test_sigterm_finishes_what_was_accepted(server, source):
    stream, url = server.stream(source), server.database_url
    stream.post([0.0])
    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    with psycopg.connect(url) as holder, ThreadPoolExecutor(1) as pool:
        holder.execute("SELECT 1 FROM streams WHERE source = %s FOR NO KEY UPDATE", [source])
        posting = pool.submit(stream.post, [1.0, 2.0])
        eventually(lambda: sql(url, waiting))
        server.process.terminate()
        eventually(lambda: "Waiting for connections to close" in server.log)
        holder.rollback()
        assert posting.result()["n"] == 3
    server.process.wait(40)
    assert "shutdown complete" in server.log
    assert sorted(stored(url, source)) == [0.0, 1.0, 2.0]
