"""Channels, one round at a time: a real database and receivers, and a clock moved by hand."""

import json
import logging
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
import standardwebhooks

from guardcal.domain.alerts import Action, Finding
from guardcal.domain.names import StreamName
from guardcal.runtime.settings import Settings
from guardcal.storage import channels
from guardcal.storage.db.tables import metadata
from guardcal.workflows.announce import announce
from guardcal.workflows.channels.tell import resume, tell_next
from guardcal.workflows.channels.webhook import deliver_next
from guardcal.workflows.prune import prune
from tests.support.pagers import ROUTING_KEY, PagerDuty, Slack
from tests.support.receiver import SECRET, Receiver

on_one_database = pytest.mark.parametrize("engine", ["sqlite"])


class Fleet:
    def __init__(self, database, *entries, **settings):
        self.database, self.rng, self.ids = database, random.Random(0), {}
        self.settings = Settings(channels=json.dumps(entries), **settings)
        self.now = datetime.now(UTC)

    def fire(self, source, severity="warning", *, kind="stuck", detector="v2"):
        facts = {"since": self.now.isoformat(), "serving": {"threshold": None}, "score": 0.0}
        finding = Finding(kind, severity, None, facts, (Action("accept"),))
        self._announce(StreamName(source, detector), [finding])

    def resolve(self, source, detector="v2"):
        self._announce(StreamName(source, detector), [])

    def _announce(self, name, findings):
        stream_id = self.ids.setdefault(name, len(self.ids))
        with self.database.write() as connection:
            announce(connection, self.settings.audience, stream_id, name, findings, self.now)

    def tell(self, after=0):
        self.now += timedelta(seconds=after)
        for line in self.settings.destinations:
            while tell_next(self.database, line, lambda: self.now, self.rng):
                pass

    @property
    def failing(self):
        with self.database.read() as connection:
            return len(channels.failing(connection))


@pytest.fixture
def slack():
    with Slack() as running:
        yield running


@pytest.fixture
def pager():
    with PagerDuty() as running:
        yield running


@pytest.fixture
def hook():
    with Receiver() as running:
        running.channel = {"kind": "webhook", "url": running.url, "secret": SECRET}
        yield running


def headlines(slack):
    return [text.splitlines()[0] for text in slack.texts]


def test_one_cause_on_many_streams_is_one_incident_that_ends_with_its_last_alert(
    database, slack, pager, hook
):
    fleet = Fleet(database, slack.channel, pager.channel, hook.channel)
    fleet.now -= timedelta(seconds=100)  # Signatures hold for five minutes either side of now.
    for tenant in range(30):
        fleet.fire(f"t{tenant}")
        fleet.tell(after=1)
    assert headlines(slack) == ["Warning: Detector stuck on t0 (v2)"]
    assert slack.texts[0].endswith("\nhttp://127.0.0.1:8000/streams/t0?detector=v2")
    fleet.tell(after=10)
    assert "one cause: the detector is probably down" in slack.texts[1]
    assert "t9 (v2) and 20 more" in slack.texts[1]

    for tenant in range(29):
        fleet.resolve(f"t{tenant}")
    fleet.tell(after=300)
    assert len(pager.open) == 1
    fleet.resolve("t29")
    fleet.tell()
    assert headlines(slack)[1:] == [
        "Warning: Detector stuck on 30 streams of the detector v2",
        "Partly resolved: Detector stuck on 29 streams of the detector v2",
        "Resolved: Detector stuck on 30 streams of the detector v2",
    ]
    assert (len(pager.pages), pager.open) == (1, {})
    assert [each.json["event_action"] for each in pager.received].count("trigger") == 2
    bodies = [standardwebhooks.Webhook(SECRET).verify(r.body, r.headers) for r in hook.received]
    told = [(b["type"], b["incident"]["streams"], len(b["incident"]["alerts"])) for b in bodies]
    assert told == [
        ("alert.firing", 1, 1),
        ("alert.firing", 30, 29),
        ("alert.resolved", 1, 29),
        ("alert.resolved", 0, 1),
    ]


@on_one_database
def test_alerts_are_grouped_after_routing_so_no_tenant_hears_of_another(database, slack, hook):
    fleet = Fleet(database, slack.channel | {"source": "a:*"}, hook.channel | {"source": "b:*"})
    for source in ("a:1", "b:1", "a:2", "c:1"):
        fleet.fire(source)
        fleet.tell()
    assert [each.json["data"]["source"] for each in hook.received] == ["b:1"]
    fleet.resolve("c:1")
    fleet.tell(after=300)
    assert (len(slack.received), len(hook.received)) == (2, 1)
    assert "Streams: a:1 (v2), a:2 (v2)." in slack.texts[1]


@on_one_database
def test_a_destination_with_two_entries_is_told_once(database, slack):
    fleet = Fleet(database, slack.channel | {"source": "a*"}, slack.channel | {"source": "*z"})
    for detector, source in enumerate(["az", "bz", "b"]):
        fleet.fire(source, detector=str(detector))
    fleet.tell()
    assert headlines(slack) == [f"Warning: Detector stuck on {s}" for s in ("az (0)", "bz (1)")]


def test_a_rise_to_critical_pages_at_once_and_only_once(database, slack, pager, hook):
    fleet = Fleet(database, slack.channel, pager.channel, hook.channel | {"severity": "critical"})
    for severity in ("warning", "critical"):
        assert hook.received == []
        fleet.fire("chat", severity)
        fleet.tell()
    assert headlines(slack)[1] == "Now critical: Detector stuck on chat (v2)"
    assert [each["payload"]["severity"] for each in pager.open.values()] == ["critical"]

    for severity in ("warning", "critical", "warning"):
        fleet.fire("chat", severity)
        fleet.tell()
    fleet.resolve("chat")
    fleet.tell()
    assert (len(pager.pages), pager.open) == (2, {})
    assert [each.json["type"] for each in hook.received] == ["alert.firing", "alert.resolved"]


@on_one_database
def test_the_plain_webhook_is_neither_grouped_nor_told_of_a_rise(database, slack, hook):
    fleet = Fleet(database, slack.channel, **hook.settings)
    for severity in ("warning", "critical"):
        for source in "abc":
            fleet.fire(source, severity)
    while deliver_next(database, fleet.settings.webhook, lambda: fleet.now, fleet.rng):
        pass
    assert sorted(each.json["data"]["source"] for each in hook.received) == list("abc")
    assert all(each.json.keys() == {"type", "timestamp", "data"} for each in hook.received)


@on_one_database
def test_a_detectors_name_stays_text_and_fits_pagerdutys_limit(database, slack, pager):
    fleet = Fleet(database, slack.channel, pager.channel)
    fleet.fire("chat", detector="<!channel> *a* & " + "模" * 180)
    fleet.tell()
    assert "<" not in slack.texts[0]
    assert "&lt;!channel&gt; *a* &amp; " in slack.texts[0]
    assert slack.accepted[0].json["mrkdwn"] is False
    assert 1_020 < len(pager.pages[0]["payload"]["summary"].encode()) <= 1_024


def test_a_retry_is_the_same_message_and_what_came_meanwhile_follows_it(database, hook):
    fleet, hook.answer = Fleet(database, hook.channel), lambda _: (400, {"retry-after": "60"})
    fleet.fire("a")
    fleet.tell()
    fleet.fire("b")
    fleet.fire("c")
    fleet.tell(after=59)
    assert (len(hook.received), fleet.failing) == (1, 1)
    hook.answer = lambda _: (204, {})
    fleet.tell(after=1)
    first, again, rest = hook.received
    assert (first.headers["webhook-id"], first.body) == (again.headers["webhook-id"], again.body)
    assert [alert["source"] for alert in rest.json["incident"]["alerts"]] == ["b", "c"]
    assert fleet.failing == 0


def test_410_stops_a_channel_until_a_restart_and_nothing_is_lost(database, slack, caplog):
    fleet, slack.answer = Fleet(database, slack.channel), lambda _: (410, {})
    fleet.fire("chat")
    fleet.tell()
    fleet.resolve("chat")
    slack.answer = slack.take
    fleet.tell(after=86_400)
    assert (len(slack.received), fleet.failing) == (1, 1)
    assert "Channel 1 (slack) answered 410" in caplog.text
    resume(database)
    fleet.tell()
    assert [line.split(":")[0] for line in headlines(slack)] == ["Warning", "Resolved"]


@on_one_database
def test_a_message_that_pagerduty_calls_bad_is_not_retried(database, pager, caplog):
    fleet = Fleet(database, pager.channel | {"routing_key": "wrong"})
    fleet.fire("chat")
    fleet.tell()
    fleet.tell(after=3_600)
    assert (len(pager.received), fleet.failing) == (1, 1)
    assert "gave up on a message at attempt 1: status 400" in caplog.text
    resume(database)
    assert fleet.failing == 0


@on_one_database
def test_news_that_no_channel_takes_is_given_up_in_the_end(database, hook, caplog):
    fleet, hook.answer = Fleet(database, hook.channel), lambda _: (500, {})
    fleet.fire("a")
    fleet.tell()
    fleet.fire("b")
    fleet.tell(after=3 * 86_400 + 1)
    list(prune(database, fleet.settings.retention, fleet.settings.tuning, fleet.now))
    fleet.tell(after=3_600)
    assert len(hook.received) == 2
    assert "gave up on a message at attempt 2" in caplog.text
    assert "Gave up on 1 " in caplog.text


def test_replicas_share_a_flaky_pager_without_repeats_and_leave_nothing_open(database, pager):
    luck, fleet = random.Random(1), Fleet(database, pager.channel)
    pager.answer = lambda request: pager.take(request) if luck.random() < 0.7 else (500, {})
    for detector in "abcdefgh":
        fleet.fire("chat", detector=detector)
        fleet.resolve("chat", detector)
    with ThreadPoolExecutor(3) as replicas:
        for _ in range(20):
            list(replicas.map(lambda _: fleet.tell(), range(3)))
            fleet.now += timedelta(seconds=300)
    assert (len(pager.accepted), len(pager.pages), pager.open) == (16, 8, {})


def test_the_turn_of_a_replica_that_died_lapses(database, slack):
    fleet = Fleet(database, slack.channel)
    fleet.fire("chat")
    with database.write() as connection:
        until = fleet.now + timedelta(seconds=20)
        assert channels.claim(connection, fleet.settings.channels[0].id, fleet.now, until)
    fleet.tell(after=19)
    assert slack.received == []
    fleet.tell(after=1)
    assert len(slack.received) == 1


@on_one_database
def test_no_destination_is_logged_or_stored(database, slack, pager, hook, caplog):
    caplog.set_level(logging.DEBUG)
    entries = (slack.channel, pager.channel, hook.channel)
    fleet = Fleet(database, *entries, public_url="https://guardcal.example")
    slack.answer = pager.answer = hook.answer = lambda _: (500, {})
    fleet.fire("a")
    fleet.tell()
    fleet.fire("b")
    with database.read() as connection:
        rows = [connection.execute(sa.select(table)).all() for table in metadata.sorted_tables]
    kept = (
        repr([tuple(row) for table in rows for row in table]) + caplog.text + repr(fleet.settings)
    )
    assert "Channel 2 (pagerduty) failed on attempt 1: status 500" in kept
    for secret in ("url-credential", "127.0.0.1", ROUTING_KEY, SECRET):
        assert secret not in kept
