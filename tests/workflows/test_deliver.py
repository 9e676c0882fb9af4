"""One round of delivery at a time: a real database and receiver, and a clock moved by hand."""

import base64
import logging
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
import standardwebhooks

from guardcal.domain.alerts import Finding
from guardcal.domain.names import StreamName
from guardcal.runtime.settings import Settings
from guardcal.storage import outbox
from guardcal.workflows.announce import Audience, announce
from guardcal.workflows.channels.webhook import AT_ONCE, deliver_next
from tests.support.processes import free_port
from tests.support.receiver import SECRET, Receiver

on_one_database = pytest.mark.parametrize("engine", ["sqlite"])


class Sender:
    def __init__(self, database, receiver):
        self.database, self.rng = database, random.Random(0)
        self.webhook = Settings(**receiver.settings).webhook
        self.now = datetime.now(UTC).replace(microsecond=0)

    def fire(self, stream=0, note="it moved"):
        facts = {"since": self.now.isoformat(), "serving": {"threshold": None}, "note": note}
        self._announce(stream, [Finding("example", "critical", None, facts, ())])

    def resolve(self, stream=0):
        self._announce(stream, [])

    def _announce(self, stream, findings):
        audience, name = Audience("http://guardcal", True), StreamName(f"s{stream}")
        with self.database.write() as connection:
            announce(connection, audience, stream, name, findings, self.now)

    def deliver(self, *, after=0, **changes):
        self.now += timedelta(seconds=after)
        webhook = replace(self.webhook, **changes)
        return deliver_next(self.database, webhook, lambda: self.now, self.rng)

    def drain(self, *, after=0):
        while self.deliver(after=after):
            after = 0

    @property
    def waiting(self):
        with self.database.read() as connection:
            return outbox.backlog(connection)[0]


@pytest.fixture
def receiver():
    with Receiver(path="/hook/url-credential") as running:
        yield running


@pytest.fixture
def sender(database, receiver):
    return Sender(database, receiver)


def answering(*replies):
    """These in turn, and then success."""
    remaining = iter(replies)
    return lambda _: next(remaining, (204, {}))


def test_a_retry_has_the_same_id_and_body_with_a_fresh_signed_timestamp(sender, receiver):
    receiver.answer = answering((500, {}))
    sender.fire(note='Größe "≥" 模型 \\ 🙂')
    assert not sender.deliver()
    assert sender.deliver(after=60)

    first, second = receiver.received
    assert (first.headers["webhook-id"], first.body) == (second.headers["webhook-id"], second.body)
    assert int(second.headers["webhook-timestamp"]) - int(first.headers["webhook-timestamp"]) == 60
    for attempt in (first, second):
        body = standardwebhooks.Webhook(SECRET).verify(attempt.body, attempt.headers)
        assert 'Größe "≥" 模型 \\ 🙂' in body["data"]["summary"]
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        standardwebhooks.Webhook(b"another secret").verify(second.body, second.headers)
    assert sender.waiting == 0


@on_one_database
def test_without_a_secret_nothing_passes_for_a_signature(sender, receiver):
    sender.fire()
    sender.deliver(secret=None)
    assert "webhook-signature" not in receiver.accepted[0].headers


@on_one_database
def test_a_user_and_password_in_the_url_are_sent_as_basic_authentication(sender, receiver):
    sender.fire()
    sender.deliver(url=receiver.url.replace("//", "//ops:p%40ss@"))
    credentials = base64.b64encode(b"ops:p@ss").decode()
    assert receiver.accepted[0].headers["authorization"] == f"Basic {credentials}"


@on_one_database
def test_only_2xx_counts_as_delivered_and_no_redirect_is_followed(sender, receiver):
    refusals = [301, 302, 303, 307, 308, 304, 400, 401, 404, 410, 429, 500, 503]
    receiver.answer = answering(*((status, {"location": "/elsewhere"}) for status in refusals))
    sender.fire()
    outcomes = [sender.deliver(after=300) for _ in range(len(refusals) + 1)]
    assert outcomes == [False] * len(refusals) + [True]
    assert [each.path for each in receiver.received] == ["/hook/url-credential"] * len(outcomes)


@on_one_database
def test_the_wait_doubles_from_two_seconds_to_five_minutes(sender, receiver):
    receiver.answer = lambda _: (500, {})
    sender.fire()
    sender.deliver()
    for attempts, longest in enumerate([2, 4, 8, 16, 32, 64, 128, 256, 300, 300], start=1):
        sender.deliver(after=0.49 * longest)
        assert len(receiver.received) == attempts
        sender.deliver(after=0.51 * longest)
        assert len(receiver.received) == attempts + 1


@on_one_database
@pytest.mark.parametrize(
    ("retry_after", "seconds"),
    [
        (lambda _: "120", 120),
        (lambda now: format_datetime(now + timedelta(seconds=120), usegmt=True), 120),
        (lambda now: (now + timedelta(seconds=120)).ctime(), 120),
        (lambda _: "9" * 400, 3_600),
    ],
    ids=["seconds", "date", "old date", "at most an hour"],
)
def test_retry_after_is_honoured(sender, receiver, retry_after, seconds):
    receiver.answer = answering((429, {"retry-after": retry_after(sender.now)}))
    sender.fire()
    sender.deliver()
    assert not sender.deliver(after=seconds - 1)
    assert sender.deliver(after=1)
    assert len(receiver.received) == 2


@on_one_database
@pytest.mark.parametrize("nonsense", ["soon", "-5", "nan", "Mon, 01 Jan 1990 00:00:00 GMT"])
def test_a_useless_retry_after_leaves_the_usual_wait(sender, receiver, nonsense):
    receiver.answer = answering((503, {"retry-after": nonsense}))
    sender.fire()
    sender.deliver()
    assert not sender.deliver(after=0.9)
    assert sender.deliver(after=1.1)


def test_retry_after_rests_the_whole_queue(sender, receiver):
    receiver.answer = answering((429, {"retry-after": "60"}))
    for stream in range(AT_ONCE + 5):
        sender.fire(stream)
    sender.drain()
    sender.drain(after=59)
    assert len(receiver.received) == AT_ONCE
    sender.drain(after=1)
    assert len(receiver.accepted) == AT_ONCE + 5


def test_a_refused_notification_holds_up_only_its_own_streams_later_ones(sender, receiver):
    receiver.answer = lambda request: (400 if request.json["data"]["id"] == 1 else 204, {})
    for stream in (0, 1):
        sender.fire(stream)
        sender.resolve(stream)
        sender.fire(stream)
    sender.drain()
    in_order = ["alert.firing", "alert.resolved", "alert.firing"]
    assert [body["type"] for body in receiver.notifications("s1")] == in_order
    assert receiver.notifications("s0") == []

    receiver.answer = answering()
    sender.drain(after=2)
    assert [body["type"] for body in receiver.notifications("s0")] == in_order


def test_replicas_share_a_flaky_receiver_without_repeats_or_disorder(sender, receiver):
    luck = random.Random(1)
    receiver.answer = lambda _: (luck.choice([204, 204, 500]), {})
    for _ in range(2):
        for stream in range(15):
            sender.fire(stream)
            sender.resolve(stream)
    with ThreadPoolExecutor(3) as replicas:
        while sender.waiting:
            list(replicas.map(lambda _: sender.deliver(), range(3)))
            sender.now += timedelta(seconds=300)

    assert len({each.headers["webhook-id"] for each in receiver.accepted}) == 60
    for stream in range(15):
        states = [body["data"]["state"] for body in receiver.notifications(f"s{stream}")]
        assert states == ["firing", "resolved"] * 2


def test_the_claim_of_a_replica_that_died_lapses(sender, receiver):
    sender.fire()
    with sender.database.write() as connection:
        (claimed,) = outbox.claim(connection, 1, sender.now, lease=timedelta(seconds=20))
    assert not sender.deliver(after=19)
    assert sender.deliver(after=1)
    assert receiver.accepted[0].headers["webhook-id"] == claimed.message_id


@on_one_database
def test_a_reply_that_trickles_for_ever_is_cut_off(sender, caplog):
    done = threading.Event()

    def trickle(listener):
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nx-slow: ")
            while not done.wait(0.02):
                connection.sendall(b"x")

    sender.fire()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, args=[listener], daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        assert not sender.deliver(url=url, timeout=timedelta(seconds=0.3))
        done.set()
    assert "TimeoutError" in caplog.text
    assert sender.waiting == 1


@on_one_database
def test_a_success_does_not_wait_for_the_replys_body(sender, receiver):
    receiver.answer = answering((200, {"content-length": str(10**12)}))
    sender.fire()
    assert sender.deliver()


@on_one_database
def test_the_log_gives_the_cause_and_never_the_url_even_at_debug_level(sender, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    receiver.answer = answering((307, {"location": receiver.url}))
    sender.fire()
    sender.deliver()
    sender.deliver(after=300, url=f"http://127.0.0.1:{free_port()}/url-credential")
    assert sender.deliver(after=300)

    assert "attempt 1: status 307" in caplog.text
    assert "attempt 2: ConnectError (ConnectionRefusedError)" in caplog.text
    assert "url-credential" not in caplog.text + repr(sender.webhook)
    assert "127.0.0.1" not in caplog.text
