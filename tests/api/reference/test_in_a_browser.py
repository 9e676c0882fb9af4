"""/docs in Chromium, behind nginx with a path prefix, on a service that is in use."""

import pytest

from tests.support.browser import Visit, browser  # noqa: F401
from tests.support.nginx import nginx

KEY = "admin-key-for-tests"
CHAT, FORUM, NEW = "example-chat default", "example-forum default", "example-chat example@v2"
PANEL = "example-chat panel:example"

CHANGES = {
    "post_scores": {f"{CHAT} scores": 160},
    "post_batches": {f"{CHAT} scores": 170, f"{NEW} scores": 160, f"{FORUM} scores": 160},
    "pin": {f"{CHAT} pin": 0.5},
    "unpin": {f"{CHAT} pin": None},
    "change_policy": {f"{CHAT} policy": {"budget": 0.05}},
    "reset_policy": {f"{CHAT} policy": None},
    "change_inherited_policy": {"example@v2 policy": {"budget": 0.05}},
    "reset_inherited_policy": {"example@v2 policy": None},
    "set_panel": {"panels": ["example"]},
    "post_panel_scores": {f"{PANEL} scores": 50},
    "delete_panel": {"panels": None, f"{PANEL} scores": None},
    "replace_attacks": {"example@v2 attacks": [0.995, 0.42]},
    "delete_attacks": {"example@v2 attacks": None},
    "delete_source": {f"{FORUM} scores": None},
    "issue_key": {"keys": ["in use", "example"]},
    "revoke": {"keys": ["in use"]},
}
"""All that each example may change. One that is not listed may change nothing."""


@pytest.fixture
def site(start_server, new_database):
    server = start_server(new_database("sqlite"), admin_key=KEY)
    server.new_key(name="in use")
    server.call("PATCH", "/v1/policy", {"budget": 0.03})
    server.call("PUT", "/v1/policy/rules", {"rules": [{"policy": {"on_drift": "tighten"}}]})
    server.call("PUT", "/v1/attacks", {"scores": [0.9]})
    in_use = server.stream("support-chat")
    in_use.post([{"score": n, "id": f"r{n}", "group": f"user-{n}"} for n in range(200)])
    in_use.set_policy(confidence=0.9)
    in_use.call("PUT", "/pin", {"threshold": 150})
    with nginx(f"location /tools/guardcal/ {{ proxy_pass {server.url}/; }}") as (url, _):
        server.public = f"{url}/tools/guardcal"
        yield server


def stored(server):
    """Everything that a route can change."""

    def get(path, **query):
        return server.http.get(path, params=query).json()

    found = {
        "policy": get("/v1/policy")["overrides"],
        "rules": get("/v1/policy/rules")["rules"],
        "panels": [panel["name"] for panel in get("/v1/panels")["panels"]],
        "keys": [key["name"] for key in get("/v1/keys")["keys"]],
    }
    for detector in "default", "example@v2":
        found[f"{detector} policy"] = get("/v1/policy", detector=detector)["overrides"]
        found[f"{detector} attacks"] = get("/v1/attacks", detector=detector).get("scores")
    for record in get("/v1/thresholds")["thresholds"] + get("/v1/panel-thresholds")["thresholds"]:
        stream = server.stream(record["source"], record["detector"])
        name = f"{stream.source} {stream.detector}"
        found[f"{name} scores"] = len(stream.scores())
        found[f"{name} policy"] = stream.get("/policy")["overrides"]
        found[f"{name} pin"] = record["pin"] and record["threshold"]
    return {name: value for name, value in found.items() if value}


def authorize(page):
    press(page, ".auth-wrapper button.authorize")
    page.locator(".modal-ux input").fill(KEY)
    press(page, ".modal-ux button.authorize")
    press(page, ".modal-ux button.btn-done")


def press(within, selector):
    """Without scrolling there and waiting for frames, which on so long a page takes seconds."""
    within.locator(selector).dispatch_event("click")


def execute(page, name, **typed):
    """Try it out, as it is prefilled but for `typed`, and give the service's reply."""
    block = page.locator(f".opblock[id$='-{name}']")
    press(block, ".opblock-summary-control")
    press(block, ".try-out__btn")
    for parameter, value in typed.items():
        block.locator(f"[data-param-name={parameter}] input").fill(str(value))
        page.wait_for_timeout(500)  # Swagger UI takes in what is typed after a pause.
    with page.expect_response(lambda reply: reply.request.resource_type == "fetch") as caught:
        press(block, "button.execute")
    block.locator(".live-responses-table").wait_for(state="attached")
    press(block, ".opblock-summary-control")
    return caught.value


@pytest.mark.timeout(480)
def test_every_example_runs_from_the_top_down_and_does_only_what_it_says(site, browser):  # noqa: F811
    replies, before = {}, stored(site)
    with Visit(browser, f"{site.public}/docs") as visit:
        page = visit.page
        page.set_default_timeout(120_000)
        authorize(page)
        ids = page.locator(".opblock").evaluate_all("blocks => blocks.map(block => block.id)")
        for name in (each.rpartition("-")[2] for each in ids):
            typed = {"id": replies["issue_key"]["id"]} if name == "revoke" else {}
            reply = execute(page, name, **typed)
            assert (reply.ok, reply.url.startswith(site.public)) == (True, True), reply.text()
            if "json" in reply.headers.get("content-type", "") and reply.status != 204:
                replies[name] = reply.json()
            if reply.request.method != "GET":
                after = stored(site)
                changed = {k: after.get(k) for k in before | after if before.get(k) != after.get(k)}
                assert changed == CHANGES.get(name, {}), name
                before = after
        assert (visit.faults, visit.outside) == ([], [])
    assert len(ids) == sum(map(len, site.call("GET", "/openapi.json")["paths"].values()))

    for record in (
        *(replies[post]["threshold"] for post in ("post_scores", "post_panel_scores")),
        *(replies[get] for get in ("get_threshold", "get_panel_threshold")),
    ):
        assert record["status"] == "certified"
    assert replies["remove_scores"] == {"removed": 2, "dry_run": True}
    assert replies["post_reviews"]["reviewed"] == 1
    assert replies["get_diff"]["sources"][0]["pairs"] == 3
    assert replies["evaluate_flag"]["value"] == replies["get_threshold"]["threshold"]
    # The forum's scores run higher than the chat's, and the audit must see them all to say so.
    audit = replies["audit_transfer"]
    assert [(read["benign"], read["truncated"]) for read in audit["sources"]] == [(160, False)] * 2
    assert (audit["sources_differ"], audit["worst_fpr"]["source"]) == (True, "example-forum")


def test_a_mistake_on_the_page_gets_the_services_advice(site, browser):  # noqa: F811
    with Visit(browser, f"{site.public}/docs") as visit:
        page = visit.page
        assert "Authorize button" in execute(page, "list_sources").json()["detail"]
        authorize(page)
        assert "For 5%, write 0.05" in execute(page, "plan_benign_samples", budget=5).text()
        assert "letters, digits" in execute(page, "get_drift", source="my app").text()
