import base64
import hashlib
import json
from contextlib import closing

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from guardcal.cli.main import app
from guardcal.storage.db.database import Database
from guardcal.storage.db.tables import metadata
from tests.support.server import eventually
from tests.support.tenants import ask


@pytest.fixture
def service(shared_server):
    return shared_server("sqlite", admin_key="admin-key-for-tests")


def works(server, key):
    return ask(server, key, "GET", "/v1/policy").is_success


def test_a_key_is_shown_once_and_stored_only_as_a_hash(keyed_server, source):
    issued = keyed_server.call("POST", "/v1/keys", {"name": source})
    secret = issued.pop("key")
    assert (issued["scopes"], issued["sources"]) == (["read", "write"], ["*"])
    assert issued in keyed_server.call("GET", "/v1/keys")["keys"]
    assert works(keyed_server, secret)
    with closing(Database(keyed_server.database_url)) as database, database.read() as connection:
        tables = [metadata.tables[name] for name in ("keys", "events")]
        cells = [cell for t in tables for row in connection.execute(sa.select(t)) for cell in row]
    assert hashlib.sha256(secret.encode()).digest() in cells
    for text in repr(cells), keyed_server.log:
        assert secret[-20:] not in text
        assert "admin-key-for-tests" not in text


def test_another_replica_takes_a_new_key_at_once_and_drops_a_revoked_one(
    shared_server, start_server, source
):
    first = shared_server("postgres", admin_key="admin-key-for-tests")
    second = start_server(first.database_url, admin_key="admin-key-for-tests")
    first.stream(source).post([0.5])

    def status(server, key):
        return ask(server, key["key"], "GET", f"/v1/sources/{source}/threshold").status_code

    issued = []
    for _ in range(5):
        issued.append(first.new_key())
        assert status(second, issued[-1]) == 200
    first.call("DELETE", f"/v1/keys/{issued[0]['id']}")
    assert status(first, issued[0]) == 401
    eventually(lambda: status(second, issued[0]) == 401, 10)
    assert status(second, issued[1]) == 200
    assert second.http.delete(f"/v1/keys/{issued[0]['id']}").status_code == 404


def test_events_name_the_key_and_only_an_operator_sees_those_about_keys(service, source):
    owner = service.new_key(["admin"], [source], name="Zoë's laptop")
    reader = service.new_key(["read"])
    ask(service, owner["key"], "PATCH", f"/v1/sources/{source}/policy", {"budget": 0.05})
    [own] = ask(service, owner["key"], "GET", "/v1/events").json()["events"]
    assert own["kind"] == "policy"
    service.call("DELETE", f"/v1/keys/{owner['id']}")

    events = service.call("GET", "/v1/events", limit=4)["events"]
    assert [(e["kind"], e["actor"], e["detail"].get("id")) for e in events] == [
        ("key_revoked", "admin", owner["id"]),
        ("policy", "Zoë's laptop", None),
        ("key_created", "admin", reader["id"]),
        ("key_created", "admin", owner["id"]),
    ]
    kinds = {e["kind"] for e in ask(service, reader["key"], "GET", "/v1/events").json()["events"]}
    assert "policy" in kinds
    assert not kinds & {"key_created", "key_revoked"}


@pytest.mark.parametrize(
    "body",
    [
        {"scores": [0.1], "label": "attack"},
        {"scores": [0.1, {"score": 0.9, "label": "attack"}]},
        {"scores": [{"score": 0.1, "label": "benign"}, 0.9], "label": "attack"},
    ],
)
def test_attack_scores_need_an_admin_and_take_their_request_with_them(service, source, body):
    path = f"/v1/sources/{source}/scores"
    refused = ask(service, service.new_key()["key"], "POST", path, body)
    assert (refused.status_code, "admin" in refused.json()["detail"]) == (403, True)
    assert service.http.get(path).status_code == 404
    assert ask(service, service.new_key(["admin"], [source])["key"], "POST", path, body).is_success


def test_a_key_that_only_writes_cannot_read_the_threshold_by_waiting(service, source):
    def post(*scopes):
        key, path = service.new_key(scopes)["key"], f"/v1/sources/{source}/scores"
        return ask(service, key, "POST", path, {"scores": [0.1]}, wait=True).json()

    assert post("write") == {"accepted": 1, "duplicates": 0, "late": 0, "threshold": None}
    assert post("read", "write")["threshold"]["n"] == 2


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "name"),
        ({"name": "a\nb"}, "name"),
        ({"name": "a", "scopes": []}, "scopes"),
        ({"name": "a", "scopes": ["root"]}, "scopes[0]"),
        ({"name": "a", "sources": []}, "sources"),
        ({"name": "a", "sources": ["acme:[a-z]"]}, "sources[0]"),
        ({"name": "a", "sources": ["acme:%"]}, "sources[0]"),
        ({"name": "a", "sources": "acme:*"}, "sources"),
        ({"name": "a", "source": ["acme:*"]}, "source"),
    ],
)
def test_a_mistake_in_a_grant_is_refused_and_never_widens_it(service, body, field):
    reply = service.http.post("/v1/keys", json=body)
    assert (reply.status_code, reply.json()["detail"].split(":")[0]) == (422, field)


@pytest.mark.parametrize(
    "value", [b"", b"Bearer", b"Bearer gck_", b"Bearer \xff", b"Basic !", b"Basic /w==", b"KEY"]
)
def test_a_malformed_authorization_header_is_a_401(service, value):
    value = value.replace(b"KEY", b"admin-key-for-tests")
    reply = service.http.get("/metrics", headers={"Authorization": value})
    assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize("form", ["anyone:{}", "{}:"])
def test_basic_credentials_which_browsers_resend_never_open_the_api(service, source, form):
    pair = base64.b64encode(form.format("admin-key-for-tests").encode()).decode()

    def status(method, path):
        headers = {"Authorization": f"Basic {pair}"}
        return service.http.request(method, path, headers=headers).status_code

    assert status("GET", "/metrics") == 200
    assert status("GET", "/v1/thresholds") == status("GET", "/%761/thresholds") == 401
    assert status("POST", f"/v1/sources/{source}/baseline") == 401
    assert status("POST", "/ofrep/v1/evaluate/flags") == 401


def test_with_keys_on_any_host_name_will_do(service):
    assert service.http.get("/v1/policy", headers={"Host": "guardcal.example"}).is_success


def test_the_command_issues_lists_and_revokes(service, source):
    def keys(*arguments, key="admin-key-for-tests"):
        env = {"GUARDCAL_URL": service.url, "GUARDCAL_API_KEY": key}
        return CliRunner().invoke(app, ["keys", *arguments], env=env)

    made = service.cli("keys", "create", f"[b]{source}", "--scope", "read", "--source", "acme:*")
    secret = made.stdout.strip()
    assert works(service, secret)
    assert "read on acme:*" in made.stderr

    [row] = [line for line in keys("list").stdout.splitlines() if source in line]
    key_id, *cells, _ = row.split()
    assert cells == [f"[b]{source}", "read", "acme:*"]

    assert "admin scope" in str(keys("revoke", key_id, key=secret).exception)
    assert keys("revoke", key_id).exit_code == 0
    assert not works(service, secret)
    listed = json.loads(keys("list", "--json").stdout)["keys"]
    assert int(key_id) not in [key["id"] for key in listed]
