"""A lock on a table that only slow reads need makes them as slow as a test likes."""

import pytest

from tests.support.neighbours import Tenant, answered, head, locked
from tests.support.server import eventually

SUITES = "LOCK TABLE attack_suites"
PLACES = 12


def crowd(tenant, count, route="/interval?by=language"):
    return [tenant.begin("GET", tenant.path + route) for _ in range(count)]


def abandoned(server):
    lines = server.http.get("/metrics").text.splitlines()
    counts = [line for line in lines if "_count{" in line and 'status="408"' in line]
    return sum(float(line.split()[-1]) for line in counts)


def test_a_flood_of_slow_reads_holds_up_nobody_else_and_its_key_can_be_revoked(
    server, quiet, noisy
):
    with locked(server, SUITES) as waiting:
        reads = crowd(noisy, 100)
        eventually(lambda: len(answered(reads)) == 100 - PLACES and waiting() == 1)
        refused = answered(reads)
        assert {head(read) for read in refused} == {(429, "2")}
        assert quiet.is_served()
        assert noisy.is_served()
        assert quiet.ask("GET", "/groups").status_code == 200
        server.call("DELETE", f"/v1/keys/{noisy.key_id}")
        assert noisy.post([1]).status_code == 401
    assert [head(read)[0] for read in reads if read not in refused] == [200] * PLACES


def test_the_operator_can_read_when_tenants_have_all_that_they_may(server, quiet, noisy, source):
    with Tenant(server, source) as third, locked(server, SUITES) as waiting:
        for tenant in (quiet, noisy, third):
            crowd(tenant, 3)
        eventually(lambda: waiting() == 2)
        assert server.call("GET", f"{quiet.path}/groups")["groups"] == []


def test_with_keys_off_slow_reads_still_leave_posts_and_pins_their_threads(open_server, source):
    with Tenant(open_server, source) as anyone, locked(open_server, SUITES) as waiting:
        reads = crowd(anyone, 100)
        eventually(waiting)
        assert anyone.is_served()
        assert answered(reads) == []


def test_slow_reads_stop_when_their_caller_has_gone(server, noisy):
    before = abandoned(server)
    with locked(server, SUITES) as waiting:
        reads = crowd(noisy, PLACES + 1)
        eventually(lambda: waiting() and answered(reads))
        noisy.close()
        eventually(lambda: abandoned(server) == before + PLACES - 1)
    # The one that was under way stops too, at its next query.
    eventually(lambda: abandoned(server) == before + PLACES)
    assert noisy.ask("GET", "/interval").status_code == 200


def test_every_slow_read_comes_out_of_the_same_share(server, noisy):
    routes = ["groups", "drift", "review-sample", "scores", "threshold?budget=0.1"]
    paths = [f"{noisy.path}/{route}" for route in routes]
    paths += ["/v1/report", "/v1/diff?old=a&new=b", "/", f"/streams/{noisy.source}"]
    with locked(server, SUITES):
        reads = crowd(noisy, PLACES + 1)
        eventually(lambda: answered(reads))
        replies = {path: head(noisy.begin("GET", path)) for path in paths}
        assert replies == dict.fromkeys(paths, (429, "2"))
        assert noisy.ask("GET", "/policy").status_code == 200


@pytest.mark.parametrize("kind", ["transfer", "rules"])
def test_audits_past_a_keys_share_are_refused_and_the_rest_still_run(server, quiet, noisy, kind):
    with locked(server, "LOCK TABLE scores"):
        audits = [noisy.begin("POST", f"/v1/audits/{kind}", b"{}") for _ in range(17)]
        (refused,) = eventually(lambda: answered(audits))
        assert head(refused) == (429, "2")
        audits.append(quiet.begin("POST", f"/v1/audits/{kind}", b"{}"))
    # One source with one score is too little to audit.
    assert [head(audit)[0] for audit in audits if audit is not refused] == [422] * 17


def test_changes_that_wait_for_a_lock_take_only_their_keys_threads(server, quiet, noisy):
    state = (
        "SELECT 1 FROM stream_state JOIN streams ON id = stream_id WHERE source = %s "
        "FOR NO KEY UPDATE OF stream_state"
    )
    with locked(server, state, noisy.source) as waiting:
        pins = [noisy.begin("PUT", f"{noisy.path}/pin", b'{"threshold": 1}') for _ in range(20)]
        eventually(waiting)
        assert quiet.is_served()
        assert answered(pins) == []
    assert {head(pin)[0] for pin in pins} == {200}
