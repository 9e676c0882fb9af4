from contextlib import closing

import numpy as np
import pytest

from guardcal.runtime import clock
from guardcal.storage.db.database import Database
from guardcal.workflows.lend import LoanBook
from tests.support.oracle import oracle_threshold
from tests.support.problems import refused
from tests.support.server import eventually
from tests.support.tenants import ask

SCORES = np.random.default_rng(0).uniform(size=200)
OFFER = oracle_threshold(SCORES, 0.02, 0.8)
on_sqlite = pytest.mark.parametrize("engine", ["sqlite"])


@pytest.fixture
def stream_of(server, source, put_rules):
    """Thirteen siblings, of which sibling n offers OFFER + n."""
    put_rules({"source": f"{source}:*", "policy": {"borrow_from": f"{source}:*"}})
    for n in range(13):
        server.stream(f"{source}:{n}", source).post(SCORES + n)
    return lambda name: server.stream(f"{source}:{name}", source)


@pytest.fixture
def tenant(server, source):
    """Calls a stream's route with an admin key for one tenant's sources."""
    key = server.new_key(["admin"], [f"{source}:t:*"])["key"]
    return lambda method, stream, route, body=None: ask(
        server, key, method, stream.path + route, body, detector=source
    )


def serves(stream, threshold):
    eventually(lambda: stream.get()["threshold"] == threshold)


def test_a_borrower_follows_its_siblings_until_it_can_certify(server, source, stream_of):
    small = stream_of("small")
    record = small.post([1.0])
    assert (record["status"], record["threshold"]) == ("borrowed", OFFER + 12)
    assert record["borrowed"] == {"unlike": False, "chance_over_budget": 0.1}
    assert (record["certified_fpr"], record["scores_needed"]) == (None, 148)
    assert "at most 10%. For any other, nothing is promised" in record["statement"]
    assert source not in record["statement"]
    assert small.get(budget=0.01)["threshold"] is None

    stream_of(12).call("PUT", "/pin", {"threshold": 1})
    serves(small, OFFER + 11)
    stream_of(11).set_policy(mode="retired")
    serves(small, None)
    stream_of(11).set_policy(mode="shadow")
    serves(small, OFFER + 11)
    assert small.post(SCORES)["status"] == "certified"
    statuses = [record["status"] for record in small.get("/history")["thresholds"]]
    assert statuses == ["certified", "borrowed", "warming_up", "borrowed", "borrowed"]


@on_sqlite
def test_a_borrowed_threshold_shows_everywhere(server, source, stream_of, guardcal):
    small = stream_of("small")
    small.post([1.0])
    context = {"context": {"targetingKey": small.source}}
    flag = server.call("POST", f"/ofrep/v1/evaluate/flags/{source}", context)
    assert (flag["variant"], flag["value"]) == ("borrowed", OFFER + 12)
    series = f'source="{small.source}",status="borrowed"}} 1.0'
    assert series in server.http.get("/metrics").text
    for page in (f"/?q={source}&show=borrowed", f"/streams/{small.source}?detector={source}"):
        assert 'class="badge borrowed"' in server.http.get(page).text
    assert "13 certified, 1 borrowing" in guardcal("status", "--detector", source)
    assert "borrowed" in server.http.get("/v1/report", params={"source": small.source}).text


@on_sqlite
def test_a_borrower_that_is_unlike_its_siblings_serves_its_own_maximum(stream_of):
    record = stream_of("odd").post([1, 50, 60])
    assert (record["status"], record["threshold"]) == ("borrowed", 60)
    assert record["borrowed"] == {"unlike": True, "chance_over_budget": None}
    assert record["best_available"]["fpr_upper_bound"] == pytest.approx(1 - 0.05 ** (1 / 3))
    assert "The budget of 2% is not promised" in record["statement"]


@on_sqlite
def test_limits_apply_and_a_hold_does_not_fall_back_on_a_loan(server, source, stream_of):
    small = stream_of("small")
    small.post([1.0])
    server.call("PUT", "/v1/attacks", {"scores": [5, 20]}, detector=source)
    for limit in ({"loosest_threshold": 5}, {"strictest_threshold": 15}, {"min_recall": 0.6}):
        small.set_policy(**limit)
        assert (small.get()["status"], small.get()["threshold"]) == ("warming_up", None)
        small.call("DELETE", "/policy")
        assert small.get()["status"] == "borrowed"
    small.set_policy(loosest_threshold=15)
    record = small.post(SCORES + 20)
    assert (record["status"], record["threshold"]) == ("held", None)


@on_sqlite
def test_a_sibling_that_is_only_stale_goes_on_lending(stream_of):
    stream_of(12).set_policy(stale_after_seconds=1)
    eventually(lambda: stream_of(12).get()["alerts"] == ["stale"])
    assert stream_of("small").post([1.0])["threshold"] == OFFER + 12


@on_sqlite
def test_a_borrower_does_not_lend_to_itself(stream_of):
    lender, other = stream_of("lender"), stream_of("other")
    lender.post(np.r_[SCORES[:99], 99])
    other.post([1.0])
    serves(other, OFFER + 12)
    assert (lender.get()["status"], lender.get()["threshold"]) == ("borrowed", OFFER + 12)


def test_one_tenant_cannot_take_the_loan_past_the_others_offers(stream_of, tenant):
    small = stream_of("small")
    small.post([1.0])
    hostile = [stream_of(f"t:{n}") for n in range(3)]
    tenant("PATCH", hostile[0], "/policy", {"confidence": 0.9})
    for stream in hostile:
        tenant("POST", stream, "/scores", {"scores": (SCORES + 1_000).tolist()})
        serves(stream, oracle_threshold(SCORES + 1_000, 0.02, stream.get()["confidence"]))
    serves(small, OFFER + 12)
    refused(tenant("PATCH", hostile[0], "/policy", {"sibling_by": "source"}), 403)
    assert stream_of("new").post([1.0])["threshold"] == OFFER + 12
    hostile[0].set_policy(sibling_by="source")
    serves(small, OFFER + 1_000)


@on_sqlite
def test_a_scoped_key_can_read_only_the_one_borrowed_number(stream_of, tenant):
    own = stream_of("t:chat")
    own.post([6.0])

    def under(**changes):
        assert tenant("DELETE", own, "/policy").is_success
        assert tenant("PATCH", own, "/policy", changes).is_success
        return own.get()["threshold"]

    for n in range(13):
        stream_of(n).set_policy(flag="below")
    assert under(flag="below") is None
    own.set_policy(flag="below")
    serves(own, -oracle_threshold(-SCORES, 0.02, 0.8))
    for n in range(13):
        stream_of(n).set_policy(flag="above")
    under(confidence=0.99)
    serves(own, OFFER + 12)
    assert under(window_size=150, max_age_seconds=600) == OFFER + 12
    assert under(loosest_threshold=5) is None
    assert under(budget=0.1) is None
    own.set_policy(mode="shadow")
    assert own.get()["threshold"] is None
    own.set_policy(budget=0.1)
    assert own.get()["threshold"] == oracle_threshold(SCORES + 12, 0.1, 0.8)


@on_sqlite
def test_a_change_that_leaves_the_loan_alone_touches_no_borrower(server, stream_of):
    before = stream_of("small").post([1.0])
    stream_of(0).post(SCORES)
    with closing(Database(server.database_url)) as database:
        assert LoanBook().review(database, clock.now()) == 0
    assert stream_of("small").get() == before
