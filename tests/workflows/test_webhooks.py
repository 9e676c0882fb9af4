"""Webhooks from real server processes."""

import threading

import standardwebhooks

from tests.support.incidents import blind, drift, traffic
from tests.support.needs import free_port
from tests.support.receiver import SECRET, Receiver
from tests.support.scrape import Scrape
from tests.support.server import eventually


def wait_until_sent(server):
    eventually(lambda: Scrape(server.http).value("webhooks_pending") == 0, 60)


def test_lasting_drift_fires_once_and_resolves_once_across_workers(start_server, new_database):
    with Receiver() as receiver:
        server = start_server(new_database("postgres"), "--workers", "2", **receiver.settings)
        stream = server.stream("chat", 'guard "v2"/模型')
        drift(stream)
        stream.post_in(500, traffic(6_000, shift=2, seed=2))
        stream.call("POST", "/baseline")
        stream.post_in(500, traffic(3_000, shift=2, seed=3))
        wait_until_sent(server)

    verifier = standardwebhooks.Webhook(SECRET)
    bodies = [verifier.verify(each.body, each.headers) for each in receiver.received]
    alerts = stream.alerts()
    kinds = [alert["kind"] for alert in alerts]
    assert kinds.count("median_drift") == kinds.count("p99_drift") == 1
    assert len(bodies) == 2 * len(alerts)
    for alert in alerts:
        firing, resolved = (body for body in bodies if body["data"]["id"] == alert["id"])
        assert (firing["type"], firing["timestamp"]) == ("alert.firing", alert["started_at"])
        assert firing["data"]["state"] == "firing"
        assert resolved == {
            "type": "alert.resolved",
            "timestamp": alert["resolved_at"],
            "data": alert,
        }


def test_an_alert_outlives_a_receiver_that_is_down_then_hangs_and_a_kill(
    start_server, new_database
):
    port, released = free_port(), threading.Event()
    server = start_server(
        new_database("sqlite"),
        webhook_url=f"http://127.0.0.1:{port}/url-credential",
        webhook_secret=SECRET,
        webhook_timeout_seconds=3,
    )
    blind(server.stream("chat"))
    eventually(lambda: "failed on attempt 1: ConnectError" in server.log)
    assert Scrape(server.http).value("oldest_webhook_timestamp_seconds")

    def hang(_):
        released.wait(120)
        return 500, {}

    with Receiver(hang, port=port) as receiver:
        eventually(lambda: receiver.received, 60)
        other = server.stream("search")
        other.call("POST", "/scores", {"scores": list(range(1, 501))})
        eventually(lambda: other.get()["threshold"] == 496)
        server.stream("chat").call("DELETE", "")

        server.kill()
        receiver.answer = lambda _: (204, {})
        released.set()
        server.start()
        wait_until_sent(server)

    assert [body["type"] for body in receiver.notifications("chat")][-2:] == [
        "alert.firing",
        "alert.resolved",
    ]
    *attempts, last = (each.headers["webhook-id"] for each in receiver.received)
    assert len(attempts) >= 2
    assert len(set(attempts)) == 1
    assert last not in attempts
    assert "url-credential" not in server.log
    assert SECRET not in server.log
