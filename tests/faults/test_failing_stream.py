"""One stream whose recalibration throws, among others that are well."""

from tests.support import incidents
from tests.support.load import sql
from tests.support.scrape import Scrape
from tests.support.server import eventually


def test_a_failing_stream_is_visible_and_holds_up_no_other(start_server, database_url):
    server = start_server(database_url, publish_seconds=0)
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
