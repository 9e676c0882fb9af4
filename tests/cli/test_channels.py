"""Channels as an operator meets them: settings, the trial message, and a real server."""

import base64
import json
import subprocess
import threading

import numpy as np
import pytest

from guardcal.domain.errors import InvalidInputError
from guardcal.runtime.settings import load_settings
from tests.support.incidents import blind, traffic
from tests.support.pagers import PagerDuty, Slack
from tests.support.panels import RemotePanel, correlated
from tests.support.receiver import Receiver
from tests.support.scrape import Scrape
from tests.support.server import GUARDCAL, environment, eventually

URL = "http://127.0.0.1:1/url-credential"


@pytest.mark.parametrize(
    ("entries", "fault"),
    [
        (f"[{{'url': '{URL}'}}]", "GUARDCAL_CHANNELS: Invalid JSON"),
        ({"kind": "slack", "url": URL}, "GUARDCAL_CHANNELS: Input should be a valid list"),
        ([{"kind": URL, "url": URL}], "entry 1, kind: Input should be 'slack', 'pagerduty' or"),
        ([{"kind": "slack", "url": "url-credential"}], "entry 1, url: "),
        ([{"kind": "pagerduty", "url": URL}], "needs a routing_key"),
        ([{"kind": "slack", "url": URL, "sources": "a"}], "entry 1, sources: "),
        ([{"kind": "slack", "url": URL, "severity": "high"}], "'warning' or 'critical'"),
        ([{"kind": "webhook", "url": URL, "secret": "url-credential"}], "whsec_ followed by"),
    ],
)
def test_a_bad_list_is_refused_without_quoting_it(entries, fault, monkeypatch):
    text = entries if isinstance(entries, str) else json.dumps(entries)
    monkeypatch.setenv("GUARDCAL_CHANNELS", text)
    with pytest.raises(InvalidInputError) as refused:
        load_settings()
    assert fault in str(refused.value)
    assert "url-credential" not in str(refused.value)


@pytest.mark.parametrize(("size", "cautions"), [(23, 2), (24, 0)])
def test_a_secret_under_24_bytes_is_warned_of(size, cautions):
    secret = "whsec_" + base64.b64encode(b"s" * size).decode()
    entries = json.dumps([{"kind": "webhook", "url": URL, "secret": secret}])
    assert len([*load_settings(channels=entries, webhook_secret=secret).cautions()]) == cautions


def test_the_trial_reaches_each_channel_and_names_the_one_that_fails(tmp_path):
    with Slack() as slack, PagerDuty() as pager, Receiver(lambda _: (410, {})) as gone:
        entries = [slack.channel, pager.channel, {"kind": "webhook", "url": gone.url}]
        env = environment(channels=json.dumps(entries))
        command = [GUARDCAL, "channels", "test"]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stdout.startswith(
        "Channel 1 (slack): sent.\nChannel 2 (pagerduty): sent.\n"
        "Channel 3 (webhook): failed with status 410."
    )
    assert "Nothing is wrong" in slack.texts[0]
    assert (len(pager.pages), pager.open) == (1, {})
    assert list(tmp_path.iterdir()) == []


def test_a_shadow_stream_pages_only_once_enforced_while_another_channel_hangs(
    start_server, new_database
):
    released = threading.Event()

    def hang(_):
        released.wait(120)
        return 500, {}

    with Receiver(hang) as hung, Slack() as slack, PagerDuty() as pager:
        pages = pager.channel | {"severity": "critical"}
        server = start_server(
            new_database("sqlite"),
            channels=json.dumps([{"kind": "webhook", "url": hung.url}, slack.channel, pages]),
            webhook_timeout_seconds=120,
            webhook_secret="whsec_c2hvcnQ=",
        )
        stream = server.stream("chat")
        stream.set_policy(mode="shadow")
        blind(stream)
        eventually(lambda: slack.texts and hung.received)
        assert slack.texts[0].startswith("Warning: Blind on chat\n")
        assert "It is in shadow" in slack.texts[0]
        assert pager.received == []

        stream.set_policy(mode="enforce")
        eventually(lambda: pager.open)
        assert pager.pages[0]["links"][0]["href"] == f"{server.url}/streams/chat"
        stream.call("DELETE", "")
        eventually(lambda: not pager.open)

        released.set()
        eventually(lambda: Scrape(server.http).value("channel_failing", channel="1 (webhook)"))
        assert Scrape(server.http).value("channel_failing", channel="2 (slack)") == 0
    assert "GUARDCAL_WEBHOOK_SECRET is short" in server.log
    assert "url-credential" not in server.log


def test_a_levels_breach_and_a_members_drift_are_named_in_messages_and_metrics(
    start_server, new_database
):
    rng = np.random.default_rng(0)
    with Slack() as slack, Receiver() as hook:
        entries = [slack.channel, {"kind": "webhook", "url": hook.url, "source": "mail"}]
        server = start_server(new_database("sqlite"), channels=json.dumps(entries))
        stream = server.stream("chat")
        stream.set_policy(budget=0.1, levels={"block": 0.005})
        stream.post(traffic(2_000))
        stream.call("PUT", "/pin", {"threshold": np.quantile(traffic(2_000), 0.95)}, level="block")
        assert stream.post_in(500, traffic(2_000, seed=1))["alerts"] == ["budget_breach"]
        panel = RemotePanel(server, "mail", {"a": 1, "b": 1})
        panel.post(correlated(rng, 4_000, 2))
        assert "median_drift" in panel.post(correlated(rng, 1_000, 2) - [0, 2])["alerts"]
        eventually(lambda: len(slack.texts) >= 2 and hook.accepted)

    level, member = slack.texts[:2]
    assert level.startswith("Critical: Budget breach at level block on chat\n")
    assert "--level" in level
    assert "Median drift for member b" in member.splitlines()[0]
    assert server.http.get(member.splitlines()[-1]).status_code == 200
    assert hook.accepted[0].json["incident"]["alerts"][0]["members"] == ["b"]
    scrape = Scrape(server.http)
    assert scrape.value("alert_part", source="chat", kind="budget_breach", level="block") == 1
    assert scrape.value("alert_part", source="mail", kind="median_drift", member="b") == 1
    assert scrape.find("alert_part", member="a") == []
