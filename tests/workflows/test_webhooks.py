"""Webhooks from a real server process that is killed."""

import threading

from tests.support.incidents import blind
from tests.support.processes import free_port
from tests.support.receiver import SECRET, Receiver
from tests.support.scrape import Scrape
from tests.support.server import eventually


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
        eventually(lambda: Scrape(server.http).value("webhooks_pending") == 0, 60)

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
