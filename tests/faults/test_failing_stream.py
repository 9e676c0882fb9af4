"""One stream whose recalibration throws, among others that are well."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from guardcal.storage.db.database import Database
from tests.support import incidents
from tests.support.load import sql
from tests.support.scrape import Scrape
from tests.support.server import Server, eventually


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, new_database):
    with Server(new_database(request.param), publish_seconds=0) as running:
        yield running


def test_a_failing_stream_is_visible_and_holds_up_no_other(server):
    database_url = server.database_url
    broken, healthy = server.stream("broken"), server.stream("healthy")
    record = broken.post(incidents.traffic(200))
    healthy.post(incidents.traffic(200))
    sql(database_url, "UPDATE stream_state SET pin = 'junk', summary = '{}' WHERE stream_id = 1")

    for stream in (broken, healthy):
        stream.call("POST", "/scores", {"scores": incidents.traffic(50, seed=1).tolist()})
    eventually(lambda: healthy.get()["n"] == 250)
    eventually(lambda: broken.get()["warnings"] == ["recalibration_failing"])
    assert broken.get()["threshold"] == record["threshold"]
    assert Scrape(server.http).value("failing_streams") == 1
    assert "Recalibrating broken" in server.log
    listed = server.call("GET", "/v1/sources")["sources"]
    assert [each["warnings"] for each in listed] == [["recalibration_failing"], []]
    assert broken.post([0.001]) is None

    sql(database_url, "UPDATE stream_state SET pin = NULL, due_at = failed_at WHERE stream_id = 1")
    eventually(lambda: (broken.get()["n"], broken.get()["warnings"]) == (251, []))
    assert Scrape(server.http).value("failing_streams") == 0


def test_a_change_that_is_stored_is_never_answered_with_an_error(server, stream):
    url, record = server.database_url, stream.post(incidents.traffic(200))
    own = f"stream_id = (SELECT id FROM streams WHERE source = '{stream.source}')"
    ((decisions,),) = sql(url, f"SELECT decisions FROM stream_state WHERE {own}")
    sql(url, f"UPDATE stream_state SET decisions = 'junk' WHERE {own}")

    pinned = stream.request("PUT", "/pin", json={"threshold": 0.5})
    assert (pinned.status_code, pinned.json()["threshold"]) == (202, record["threshold"])
    assert "change_pending" in pinned.json()["warnings"]
    assert pinned.json()["statement"].startswith("The change is stored, but is not served")
    assert stream.set_policy(budget=0.05)["budget"] == 0.05
    # This one needs a recalibration first, so it is refused with nothing stored.
    assert stream.request("POST", "/baseline").status_code == 503
    assert not sql(url, f"SELECT 1 FROM stream_state WHERE {own} AND accept_requested")

    with closing(Database(url)) as database, database.write() as connection:
        mend = f"UPDATE stream_state SET decisions = :was, due_at = failed_at WHERE {own}"
        connection.execute(sa.text(mend), {"was": decisions})
    served = eventually(lambda: (found := stream.get())["status"] == "pinned" and found)
    assert (served["threshold"], served["budget"]) == (0.5, 0.05)
    assert not {"change_pending", "recalibration_failing"} & set(served["warnings"])
