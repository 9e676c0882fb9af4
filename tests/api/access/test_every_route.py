"""Who may call each route. A route that is missing from RULES fails the first test."""

import uuid
from dataclasses import dataclass, field

import numpy as np
import pytest

from guardcal.web.app import create_api
from tests.support.tenants import ask

S = "/v1/sources/{source}"
TENANT = f"walk-{uuid.uuid4().hex[:8]}"
SOURCE = f"{TENANT}:chat"
CONTEXT = {"context": {"targetingKey": SOURCE}}
PANEL, REQUESTS = {"detectors": {"a": 1}}, {"requests": [{"scores": {"a": 0.5}}]}

KEYS = {
    "read": (["read"], [f"{TENANT}:*"]),
    "write": (["write"], [f"{TENANT}:*"]),
    "read and write anywhere": (["read", "write"], ["*"]),
    "tenant's admin": (["admin"], [f"{TENANT}:*"]),
    "another tenant's admin": (["admin"], [f"other-{TENANT}:*"]),
    "operator": (["admin"], ["*"]),
}
OPERATE = {"operator"}
ADMIN = OPERATE | {"tenant's admin"}
WRITE = ADMIN | {"write", "read and write anywhere"}
READ = ADMIN | {"read", "read and write anywhere"}
LIST = READ | {"another tenant's admin"}
"""The route answers with the caller's own sources; test_tenants.py checks what is in it."""
PUBLIC = {*KEYS, "no key", "wrong key"}


@dataclass
class RouteAccess:
    allowed: set
    body: object = None
    query: dict = field(default_factory=dict)
    stranger: int = 403


RULES = {
    f"POST {S}/scores": RouteAccess(WRITE, {"scores": [0.5]}),
    # A stranger's batch is refused inside the reply.
    "POST /v1/scores": RouteAccess(
        WRITE, {"batches": [{"source": SOURCE, "scores": [0.5]}]}, stranger=200
    ),
    f"GET {S}/scores": RouteAccess(READ),
    f"GET {S}/threshold": RouteAccess(READ),
    f"GET {S}/history": RouteAccess(READ),
    f"GET {S}/interval": RouteAccess(READ),
    f"GET {S}/drift": RouteAccess(READ),
    f"GET {S}/groups": RouteAccess(READ),
    f"GET {S}/policy": RouteAccess(READ),
    f"GET {S}/review-sample": RouteAccess(READ),
    f"PUT {S}/pin": RouteAccess(ADMIN, {"threshold": 0.5}),
    f"DELETE {S}/pin": RouteAccess(ADMIN),
    f"POST {S}/reviews": RouteAccess(ADMIN, {"reviews": [{"id": "r1", "label": "benign"}]}),
    f"POST {S}/baseline": RouteAccess(ADMIN),
    f"PATCH {S}/policy": RouteAccess(ADMIN, {"budget": 0.05}),
    f"DELETE {S}/policy": RouteAccess(ADMIN),
    f"DELETE {S}": RouteAccess(ADMIN),
    "POST /v1/scores/remove": RouteAccess(ADMIN, {"source": SOURCE, "ids": ["r2"]}),
    "POST /v1/audits/transfer": RouteAccess(ADMIN, {"sources": [f"{TENANT}:*"]}, stranger=404),
    "POST /v1/audits/rules": RouteAccess(ADMIN, {"sources": [f"{TENANT}:*"]}, stranger=404),
    "POST /ofrep/v1/evaluate/flags/{key}": RouteAccess(READ, CONTEXT),
    "POST /ofrep/v1/evaluate/flags": RouteAccess(READ, CONTEXT),
    "GET /v1/thresholds": RouteAccess(LIST),
    "GET /v1/sources": RouteAccess(LIST),
    "GET /v1/alerts": RouteAccess(LIST),
    "GET /v1/events": RouteAccess(LIST),
    "GET /v1/report": RouteAccess(LIST),
    "GET /v1/policy": RouteAccess(LIST),
    "GET /metrics": RouteAccess(LIST),
    "PATCH /v1/policy": RouteAccess(OPERATE, {"budget": 0.05}, {"detector": TENANT}),
    "DELETE /v1/policy": RouteAccess(OPERATE, None, {"detector": TENANT}),
    "GET /v1/policy/rules": RouteAccess(OPERATE),
    "PUT /v1/policy/rules": RouteAccess(OPERATE, {"rules": []}),
    "GET /v1/panels": RouteAccess(OPERATE),
    "GET /v1/panels/{name}": RouteAccess(OPERATE),
    "PUT /v1/panels/{name}": RouteAccess(OPERATE, PANEL),
    "DELETE /v1/panels/{name}": RouteAccess(OPERATE),
    f"POST {S}/panels/{{name}}/scores": RouteAccess(WRITE, REQUESTS),
    f"GET {S}/panels/{{name}}/threshold": RouteAccess(READ),
    "GET /v1/panel-thresholds": RouteAccess(LIST),
    "PUT /v1/attacks": RouteAccess(OPERATE, {"scores": [0.9]}, {"detector": TENANT}),
    "GET /v1/attacks": RouteAccess(OPERATE, None, {"detector": TENANT}),
    "DELETE /v1/attacks": RouteAccess(OPERATE, None, {"detector": TENANT}),
    "GET /v1/diff": RouteAccess(READ, None, {"old": "default", "new": "v2", "source": SOURCE}, 404),
    "POST /v1/keys": RouteAccess(OPERATE, {"name": "new", "sources": [f"{TENANT}:*"]}),
    "GET /v1/keys": RouteAccess(OPERATE),
    "DELETE /v1/keys/{id}": RouteAccess(OPERATE),
    "GET /v1/rate": RouteAccess(PUBLIC, None, {"count": 1, "total": 9}),
    "GET /v1/rate/compare": RouteAccess(
        PUBLIC, None, {"count_a": 1, "total_a": 9, "count_b": 2, "total_b": 9}
    ),
    "GET /v1/plan/benign-samples": RouteAccess(PUBLIC),
    "GET /v1/plan/precision": RouteAccess(PUBLIC, None, {"rate": 0.1, "half_width": 0.05}),
    "GET /v1/plan/attack-samples": RouteAccess(PUBLIC, None, {"discordance": 0.2, "n": 100}),
    "GET /v1/plan/red-team": RouteAccess(PUBLIC, None, {"rate": 0.1}),
    "GET /healthz": RouteAccess(PUBLIC),
    "GET /readyz": RouteAccess(PUBLIC),
}


@pytest.fixture(scope="module")
def service(shared_server):
    return shared_server("sqlite", admin_key="admin-key-for-tests")


@pytest.fixture(scope="module")
def secrets(service):
    issued = {name: service.new_key(*grant, name=name)["key"] for name, grant in KEYS.items()}
    return issued | {"no key": None, "wrong key": issued["operator"][:-1]}


def seed(service):
    """Makes whichever of the tenant's two streams is missing."""
    rng = np.random.default_rng(0)
    for source in SOURCE, f"{TENANT}:mail":
        stream = service.stream(source)
        if stream.request("GET", "/policy").status_code == 404:
            stream.post(rng.random(20) + 0.9, label="attack")
            stream.post({"score": s, "id": f"r{i}"} for i, s in enumerate(rng.random(400)))
    if service.stream(SOURCE, "v2").request("GET", "/policy").status_code == 404:
        service.stream(SOURCE, "v2").post([0.5])
    service.call("PUT", "/v1/attacks", {"scores": [0.9]}, detector=TENANT)
    if service.http.get(f"/v1/panels/{TENANT}").status_code == 404:
        service.call("PUT", f"/v1/panels/{TENANT}", PANEL)
        service.call("POST", f"/v1/sources/{SOURCE}/panels/{TENANT}/scores", REQUESTS)


def changes(service):
    events = service.call("GET", "/v1/events", limit=1)["events"]
    return events, len(service.stream(SOURCE).scores())


def needs(allowed):
    scope = "write" if "write" in allowed else "read" if "read" in allowed else "admin"
    where = ", on every source" if allowed == OPERATE else ""
    return "Needs no key." if allowed == PUBLIC else f"Needs a key with the `{scope}` scope{where}."


def test_every_route_has_a_rule_and_its_description_gives_it():
    said = {
        f"{method.upper()} {path}": operation["description"].splitlines()[-1]
        for path, operations in create_api().openapi()["paths"].items()
        for method, operation in operations.items()
    }
    assert said == {route: needs(rule.allowed) for route, rule in RULES.items()}


@pytest.mark.parametrize("route", RULES)
def test_a_route_serves_the_keys_in_its_rule_and_does_nothing_for_the_rest(service, secrets, route):
    rule, (method, path) = RULES[route], route.split()
    doomed = service.new_key()["id"] if "{id}" in path else None
    path = path.format(source=SOURCE, name=TENANT, key="default", id=doomed)

    def status(name):
        return ask(service, secrets[name], method, path, rule.body, **rule.query).status_code

    seed(service)
    before = changes(service)
    refusals = {"no key": 401, "wrong key": 401, "another tenant's admin": rule.stranger}
    refused = {name: status(name) for name in PUBLIC - rule.allowed}
    assert refused == {name: refusals.get(name, 403) for name in refused}
    assert changes(service) == before
    for name in sorted(rule.allowed):
        assert status(name) in (200, 201, 204), name
        if method == "DELETE":
            seed(service)
