"""HTTP as other people's clients speak it: upgrades that they offer, HEAD, and `Allow`."""

import json
import re
import socket
import subprocess
import time

import pytest

from guardcal.web.app import create_api
from tests.support.needs import program

JAVA = """
import java.net.URI;
import java.net.http.*;

class Post {
  public static void main(String[] urlsAndBodies) throws Exception {
    var client = HttpClient.newHttpClient();
    for (int i = 0; i < urlsAndBodies.length; i += 2) {
      var request = HttpRequest.newBuilder(URI.create(urlsAndBodies[i]))
          .header("Content-Type", "application/json")
          .POST(HttpRequest.BodyPublishers.ofString(urlsAndBodies[i + 1]));
      System.out.println(client.send(request.build(), HttpResponse.BodyHandlers.ofString()).body());
    }
  }
}
"""
OFFER = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


@pytest.fixture
def engine():
    return "sqlite"


def output(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def raw_post(stream, score, headers=OFFER):
    body = json.dumps({"scores": [score]})
    return (
        f"POST {stream.path}/scores HTTP/1.1\r\nHost: localhost\r\n{headers}"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    )


def exchange(server, *parts):
    """All that the server sends before it closes the connection."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for part in parts:
            connection.sendall(part.encode())
            time.sleep(0.002)
        return connection.makefile("rb").read().decode()


def test_javas_default_client_posts_scores_and_evaluates_a_flag(server, stream, tmp_path):
    (tmp_path / "Post.java").write_text(JAVA)
    replies = output(
        *(program("java"), tmp_path / "Post.java"),
        f"{server.url}{stream.path}/scores?wait=true",
        json.dumps({"scores": list(range(1, 501))}),
        f"{server.url}/ofrep/v1/evaluate/flags/default",
        json.dumps({"context": {"targetingKey": stream.source}}),
    )
    receipt, flag = map(json.loads, replies.splitlines())
    assert (receipt["accepted"], flag["value"]) == (500, 496)


@pytest.mark.parametrize(
    "header", ["Expect:", "Expect: 100-continue", "Transfer-Encoding: chunked"]
)
def test_curl_offering_http2_posts_a_long_body(server, stream, header):
    scores = [n / 7 for n in range(9000)]
    reply = output(
        *(program("curl"), "--http2", f"{server.url}{stream.path}/scores", "-d", "@-"),
        *("-H", "Content-Type: application/json", "-H", header),
        input=json.dumps({"scores": scores}),
    )
    assert json.loads(reply)["accepted"] == 9000
    assert sorted(row["score"] for row in stream.scores()) == scores
    assert "Unsupported upgrade request" not in server.log


@pytest.mark.parametrize("size", [7, 100, 10_000])
def test_offers_on_one_connection_are_answered_in_turn_however_they_are_split(server, stream, size):
    closing = "Connection: close, Upgrade\r\nUpgrade: websocket\r\n"
    sent = raw_post(stream, 1) + raw_post(stream, 2, "") + raw_post(stream, 3, closing)
    replies = exchange(server, *(sent[at : at + size] for at in range(0, len(sent), size)))
    assert re.findall(r"HTTP/1.1 (\d+)", replies) == ["200"] * 3
    assert [row["score"] for row in stream.scores()] == [1, 2, 3]


def test_connect_is_refused(server):
    own = f"127.0.0.1:{server.port}"
    assert exchange(server, f"CONNECT {own} HTTP/1.1\r\n\r\n").startswith("HTTP/1.1 400")


@pytest.mark.parametrize(
    "path",
    [
        *("/healthz", "/docs", "/static/icon.svg", "/v1/nothing", "{S}/threshold", "{S}/drift"),
        *("{S}/scores?format=csv", "{S}/threshold?detecter=x", "/v1/sources/unknown/threshold"),
    ],
)
def test_head_gives_the_status_and_headers_of_get(server, stream, path):
    stream.post(range(500))
    head, got = (server.http.request(m, path.format(S=stream.path)) for m in ("HEAD", "GET"))
    assert (head.status_code, head.content) == (got.status_code, b"")
    for name in "content-type", "content-length", "etag":
        assert head.headers.get(name) == got.headers.get(name)
    # Not any traceback: the server is shared with tests that break a recalibration on purpose.
    assert "Exception in ASGI application" not in server.log


def test_head_needs_the_key_that_get_needs(keyed_server):
    with keyed_server.client() as stranger:
        assert stranger.head("/v1/thresholds").status_code == 401
    assert keyed_server.http.head("/v1/thresholds").status_code == 200


def test_allow_lists_every_method_of_a_path(server):
    paths = {"/static/icon.svg": ["get"], "/sign-in": ["get", "post"]}
    for path, operations in (create_api().openapi()["paths"] | paths).items():
        methods = {m.upper() for m in operations} | ({"HEAD"} if "get" in operations else set())
        reply = server.http.options(re.sub(r"\{\w+\}", "1", path))
        assert (reply.status_code, set(reply.headers["Allow"].split(", "))) == (405, methods), path
        assert reply.headers["Allow"] in reply.json()["detail"]
