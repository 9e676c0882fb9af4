"""Two workers on one port."""

import socket
from contextlib import contextmanager

import psutil
import pytest

from tests.support import incidents
from tests.support.server import Server, eventually


@pytest.fixture(scope="module")
def pair(own_postgres):
    with Server(own_postgres.url(), "--workers", "2") as server:
        eventually(lambda: server.log.count("startup complete") == 2, 90)
        yield server


def workers_of(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


@contextmanager
def client_on(server, worker):
    """Its connection is to this worker, since the other was not accepting any."""
    (other,) = set(workers_of(server)) - {worker}
    with server.client() as client:
        other.suspend()
        try:
            client.get("/healthz")
        finally:
            other.resume()
        yield client


def test_what_one_worker_promised_the_other_serves_at_once(pair, source):
    path = f"/v1/sources/{source}"
    first, second = workers_of(pair)
    with client_on(pair, first) as one, client_on(pair, second) as other:
        for turn in range(1, 21):
            body = {"scores": incidents.traffic(20, seed=turn).tolist()}
            one.post(f"{path}/scores?wait=true", json=body)
            if turn % 4 < 2:
                record = other.get(f"{path}/threshold").json()
            else:
                (record,) = other.get(f"/v1/thresholds?source={source}").json()["thresholds"]
            assert record["n"] == 20 * turn
            one, other = other, one
        one.put(f"{path}/pin", json={"threshold": 0.5})
        assert other.get(f"{path}/threshold").json()["threshold"] == 0.5
        one.delete(path)
        assert other.get(f"{path}/threshold").status_code == 404


def test_a_worker_dying_in_an_outage_does_not_take_the_other_with_it(pair, own_postgres, source):
    stream = pair.stream(source)
    record = stream.post(incidents.traffic(200))
    dying, survivor = workers_of(pair)
    with client_on(pair, survivor) as client:
        assert client.get(f"{stream.path}/threshold").json() == record
    own_postgres.stop()
    try:
        eventually(lambda: pair.log.count("database is unavailable") == 2)
        dying.kill()
        eventually(lambda: pair.log.count("database is unavailable") == 3, 90)
        with pair.client() as client:
            assert client.get(f"{stream.path}/threshold").json() == record
    finally:
        own_postgres.start()
    eventually(lambda: pair.log.count("startup complete") == 3, 60)
    assert survivor in workers_of(pair)


def test_workers_free_the_port_when_their_parent_is_killed(pair):
    workers = workers_of(pair)
    pair.process.kill()
    try:
        eventually(lambda: _refuses_connections(pair.port), 40)
    finally:
        for worker in psutil.wait_procs(workers, timeout=0)[1]:
            worker.kill()


def _refuses_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0
