"""`POST /v1/keys` under an Idempotency-Key."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa

from guardcal.domain.access import ADMIN, Grant
from guardcal.domain.errors import ConflictError
from guardcal.runtime import clock
from guardcal.runtime.keyring import Keyring
from guardcal.runtime.settings import Settings
from guardcal.storage.db.tables import keys
from guardcal.workflows.keys import Retry, create_key
from guardcal.workflows.prune import prune
from tests.support.problems import refused
from tests.support.tenants import ask


def issue(http, name, **more):
    return http.post("/v1/keys", json={"name": name, **more}, headers={"Idempotency-Key": name})


def test_retries_at_once_issue_one_key_and_all_get_its_secret(keyed_server, source):
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: issue(keyed_server.http, source), range(4)))
    assert {(reply.status_code, reply.text) for reply in replies} == {(201, replies[0].text)}
    assert sum(reply.headers.get("Idempotent-Replayed") == "true" for reply in replies) == 3
    assert ask(keyed_server, replies[0].json()["key"], "GET", "/v1/policy").is_success
    assert [key["name"] for key in keyed_server.call("GET", "/v1/keys")["keys"]].count(source) == 1
    assert keyed_server.http.get("/v1/events?limit=20").text.count(source) == 1


def test_a_retry_is_only_for_the_same_caller_body_and_living_key(keyed_server, source):
    first = issue(keyed_server.http, source).json()
    assert "different body" in refused(issue(keyed_server.http, source, scopes=["admin"]), 422)
    with keyed_server.client(keyed_server.new_key(["admin"])["key"]) as colleague:
        assert issue(colleague, source).json()["key"] != first["key"]
    keyed_server.call("DELETE", f"/v1/keys/{first['id']}")
    assert issue(keyed_server.http, source).json()["key"] != first["key"]


def test_the_secret_comes_again_only_with_the_admin_key_and_only_for_a_day(database):
    def create(admin_key):
        retry = Retry("the-request", Keyring(database, admin_key).seed)
        return create_key(database, Grant("a", ("read",), ("*",)), ADMIN, clock.now(), retry)

    def prune_after(hours):
        settings = Settings()
        later = clock.now() + timedelta(hours=hours)
        list(prune(database, settings.retention, settings.tuning, later))

    first = create("one admin key")
    with database.read() as connection:
        stored = repr(connection.execute(sa.select(keys)).all())
    assert (first.secret[4:] in stored, "the-request" in stored) == (False, False)
    with pytest.raises(ConflictError, match="Revoke it"):
        create("another admin key")
    prune_after(23)
    assert create("one admin key").secret == first.secret
    prune_after(25)
    assert create("one admin key").key.id != first.key.id
