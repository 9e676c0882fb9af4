"""Many streams, large windows and large exports."""

import socket

import psutil

from tests.support.neighbours import MIB, head, locked
from tests.support.problems import refused
from tests.support.server import eventually
from tests.support.tenants import ask


def test_no_key_can_use_up_the_stream_limit(start_server, new_database):
    server = start_server(new_database("sqlite"), admin_key="admin", max_streams=20)

    def fill(key, name):
        """How many more streams the key could create, and why not another."""
        for count in range(21):
            reply = ask(server, key, "POST", f"/v1/sources/{name}:{count}/scores", {"scores": [1]})
            if not reply.is_success:
                return count, refused(reply, 409)
        raise AssertionError("nothing was refused")

    first, rotated, second, fleet = (
        server.new_key(["admin"] if pattern != "*" else ["write"], [pattern])["key"]
        for pattern in ("a:*", "a:*", "b:*", "*")
    )
    count, why = fill(first, "a")
    assert (count, "its share of 15 streams" in why) == (15, True)
    assert fill(rotated, "a:again")[0] == 0
    refused(ask(server, first, "PATCH", "/v1/sources/a:new/policy", {"budget": 0.1}), 409)
    for number in range(2):
        assert ask(server, first, "DELETE", f"/v1/sources/a:{number}").is_success
    assert fill(first, "a:again")[0] == 2
    assert fill(second, "b")[0] == 4
    count, why = fill(fleet, "c")
    assert (count, "kept for the operator" in why) == (0, True)
    assert fill("admin", "d")[0] == 1
    assert ask(server, first, "POST", "/v1/sources/a:5/scores", {"scores": [1]}).is_success


def test_the_operator_can_set_the_quota(start_server, new_database):
    server = start_server(new_database("postgres"), admin_key="admin", max_streams_per_key=2)
    key = server.new_key(sources=["a:*"])["key"]
    batches = [{"source": f"a:{number}", "scores": [1]} for number in range(3)]
    replies = ask(server, key, "POST", "/v1/scores", {"batches": batches}).json()["batches"]
    assert [reply.get("status") for reply in replies] == [None, None, 409]


def test_a_listing_follows_streams_as_they_come_and_go(server, quiet, noisy):
    def listed(etag=""):
        with server.client(quiet.key) as client:
            return client.get("/v1/thresholds", headers={"If-None-Match": etag})

    def detectors():
        return [record["detector"] for record in listed().json()["thresholds"]]

    etag = listed().headers["etag"]
    noisy.post([1], detector="new", wait=True)
    assert listed(etag).status_code == 304
    quiet.post([1], detector="another", wait=True)
    assert detectors() == ["another", "default"]
    quiet.ask("DELETE", "")
    assert detectors() == ["another"]


def test_recalibration_does_not_wait_for_another_streams_large_window(server, quiet, noisy):
    noisy.ask("PATCH", "/policy", {"window_size": 100_000})
    noisy.post([n / 7 % 1 for n in range(100_000)], wait=True).raise_for_status()
    state = (
        "SELECT 1 FROM stream_state JOIN streams ON id = stream_id WHERE source = %s "
        "FOR NO KEY UPDATE OF stream_state"
    )
    with locked(server, state, noisy.source) as waiting:
        noisy.post([0.5] * 900)
        eventually(waiting)
        quiet.post([n / 900 for n in range(900)]).raise_for_status()
        eventually(lambda: quiet.ask("GET", "/threshold").json()["status"] == "certified")
        assert waiting()


def test_exports_that_nobody_reads_hold_little_memory_and_no_thread(server, noisy):
    tags = {str(number) * 200: "x" * 200 for number in range(8)}
    for _ in range(20):
        noisy.post([{"score": 0.5, "tags": tags}] * 500).raise_for_status()
    process = psutil.Process(server.process.pid)
    before = process.memory_info().rss
    exports = [noisy.begin("GET", f"{noisy.path}/scores") for _ in range(4)]
    for export in exports:
        export.recv(1, socket.MSG_PEEK)
    assert noisy.ask("GET", "/groups").status_code == 200
    assert head(exports[0]) == (200, None)
    # Each is over 32 MB.
    assert process.memory_info().rss - before < 64 * MIB
