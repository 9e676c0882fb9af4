"""More than the service can take: it says so, and its memory stays bounded."""

import json
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import psycopg
import pytest

from guardcal.web.body_limits import MAX_REQUESTS
from tests.support.load import sql, stored
from tests.support.problems import refused
from tests.support.server import Server, eventually

MIB = 2**20
JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def server(new_database):
    """With default limits, and unable to take 512 MiB more than it does at rest."""
    with Server(new_database("postgres")) as running:
        running.stream("warm").post([0.5])
        process = psutil.Process(running.process.pid)
        if not hasattr(process, "rlimit"):
            pytest.skip("needs Linux, to cap memory")
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 512 * MIB,) * 2)
        yield running
        assert running.is_ready()
        assert "MemoryError" not in running.log


@contextmanager
def stalled(stream):
    """The writer waits, as it would for a slow disk."""
    stream.post([0.0])
    with psycopg.connect(stream.server.database_url) as holder:
        holder.execute("SELECT 1 FROM streams WHERE source = %s FOR NO KEY UPDATE", [stream.source])
        yield


def flood(stream, body, requests, accepted_at_most):
    """All at once, against a stalled writer. Gives how many were accepted."""
    with ThreadPoolExecutor(requests) as pool:
        with stalled(stream):
            options = {"content": body, "headers": JSON}
            sent = [
                pool.submit(stream.request, "POST", "/scores", **options) for _ in range(requests)
            ]
            eventually(lambda: sum(not each.done() for each in sent) <= accepted_at_most, 90)
            assert stream.get()["n"] == 1
        replies = [each.result() for each in sent]
    outcomes = Counter((reply.status_code, reply.headers.get("retry-after")) for reply in replies)
    assert outcomes.keys() == {(200, None), (503, "2")}
    return outcomes[200, None]


def test_scores_past_the_queue_get_503_and_are_not_stored(server, source):
    body = json.dumps({"scores": [1] * 100_000, "label": "attack"})
    accepted = flood(server.stream(source), body, 12, accepted_at_most=5)
    total = sql(server.database_url, f"SELECT last_seq FROM streams WHERE source = '{source}'")
    assert total == [(1 + accepted * 100_000,)]


def test_large_bodies_in_flight_are_bounded(server, source):
    """Held together, they would be past the cap."""
    body = b'{"scores": [1]' + b" " * 15 * MIB + b"}"
    accepted = flood(server.stream(source), body, 48, accepted_at_most=4)
    assert len(stored(server.database_url, source)) == 1 + accepted


def test_requests_whose_senders_have_given_up_do_not_pile_up(server, source):
    stream, body = server.stream(source), '{"scores":[1]}'
    request = (
        f"POST {stream.path}/scores HTTP/1.1\r\nHost: localhost\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()

    def abandon(count):
        senders = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(count)]
        for sender in senders:
            sender.sendall(request)
        assert stream.get()["n"] == 1
        for sender in senders:
            sender.close()
        return stream.request("POST", "/scores", json={}).status_code

    with stalled(stream):
        assert abandon(200) == 422
        assert 503 in (abandon(200) for _ in range(2 * MAX_REQUESTS // 200))
    eventually(lambda: stream.request("POST", "/scores", json={}).status_code == 422)


def test_a_declared_size_is_refused_before_the_body_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as sender:
        sender.sendall(
            b"POST /v1/sources/a/scores HTTP/1.1\r\nHost: localhost\r\n"
            b"Content-Type: application/json\r\nContent-Length: 1000000000000\r\n\r\n"
        )
        assert sender.recv(12) == b"HTTP/1.1 413"


def test_a_chunked_body_is_refused_without_being_kept(server):
    chunks = (b" " * MIB for _ in range(600))
    reply = server.http.post("/v1/sources/a/scores", content=chunks, headers=JSON)
    assert "16,777,216 bytes" in refused(reply, 413)


def fields(count):
    return b",".join(b'"%x":1' % number for number in range(count))


@pytest.mark.parametrize("path", ["/v1/sources/a/scores", "/v1/scores/remove"])
@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (lambda: b"[" * 16 * MIB, 413, "more values"),
        (lambda: b'{"scores":' + b"[" * 100_000, 422, "not valid JSON"),
        (lambda: b'{"a":' * 5_000, 422, "not valid JSON"),
        (lambda: b'{"a":' * 1_000_000, 413, "nested too deeply"),
        (lambda: b'{"scores":[' + b"{}," * 5_000_000 + b"1]}", 413, "more values"),
        (lambda: b"{%b}" % fields(700_000), 413, "10,000 fields"),
        (lambda: b'{"scores":[{"score":1,"tags":{%b}}]}' % fields(20_000), 413, "10,000 fields"),
    ],
)
def test_bodies_that_are_costly_to_parse_are_refused(server, path, body, status, words):
    assert words in refused(server.http.post(path, content=body(), headers=JSON), status)


def test_punctuation_inside_text_is_not_taken_for_structure(server, source):
    stream, text = server.stream(source), '\\"' + "{[:," * 49 + "\\"
    tags = {f"{n}": text for n in range(8)}
    assert stream.post([0.5] * 1_500, group=text, tags=tags)["n"] == 1_500
    assert stream.get("/scores", limit=1)["scores"][0]["tags"] == tags
