"""With keys off, neither the network nor a web page can drive the service."""

import os

import pytest
from typer.testing import CliRunner

from guardcal.cli.main import app
from tests.support.server import environment


@pytest.fixture
def engine():
    return "sqlite"


@pytest.mark.parametrize(
    ("host", "settings", "refused"),
    [
        ("0.0.0.0", {}, True),
        ("::", {}, True),
        ("", {}, True),
        ("0.0.0.0", {"admin_key": ""}, True),
        ("0.0.0.0", {"allow_no_auth": "false"}, True),
        ("0.0.0.0", {"allow_no_auth": "true"}, False),
        ("0.0.0.0", {"admin_key": "admin-key-for-tests"}, False),
        ("localhost", {}, False),
        ("::1", {}, False),
    ],
)
def test_it_refuses_to_listen_beyond_loopback(monkeypatch, host, settings, refused):
    # With no database to migrate, it stops before it listens even when the guard lets it by.
    monkeypatch.setattr(os, "environ", environment(database_url="none", **settings))
    error = CliRunner().invoke(app, ["serve", "--host", host]).exception
    assert ("Refusing to listen" if refused else "GUARDCAL_DATABASE_URL") in str(error)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "site.example"},
        {"Host": "site.example", "Origin": "http://site.example"},
        {"Host": "localhost.site.example:8000"},
        {"Host": "127.0.0.1.site.example"},
        {"Host": "[::1"},
        {"Origin": "https://site.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_can_neither_read_nor_write(server, stream, headers):
    stream.post([0.1])
    replies = [
        stream.request("GET", "/threshold", headers=headers),
        stream.request("POST", "/scores", headers=headers, json={"scores": [0.2]}),
        stream.request("POST", "/baseline", headers=headers),
        server.http.get("/", headers=headers),
    ]
    assert [reply.status_code for reply in replies] == [403] * 4
    assert len(stream.scores()) == 1
    assert server.http.get("/readyz", headers=headers).is_success


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "[::1]:8000", "127.0.0.2"])
def test_its_own_pages_can_call_it(stream, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert stream.request("POST", "/scores", headers=headers, json={"scores": [0.2]}).is_success


@pytest.mark.parametrize(
    "media_type",
    [None, "text/plain", "text/plain; application/json", "application/x-www-form-urlencoded"],
)
def test_a_body_that_a_page_can_send_unasked_is_refused(stream, media_type):
    headers = {"Content-Type": media_type} if media_type else {}
    for method, route, body in ("POST", "/scores", '{"scores": [1]}'), ("PATCH", "/policy", "{}"):
        assert stream.request(method, route, headers=headers, content=body).status_code == 415
    assert stream.request("GET", "/threshold").status_code == 404


def test_no_key_can_be_issued_that_would_start_to_work_later(server):
    reply = server.http.post("/v1/keys", json={"name": "early", "scopes": ["admin"]})
    assert (reply.status_code, "GUARDCAL_ADMIN_KEY" in reply.text) == (409, True)
    assert server.call("GET", "/v1/keys")["keys"] == []
