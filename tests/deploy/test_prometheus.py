"""The shipped configuration, on a real Prometheus and Alertmanager."""

import html
import re

import httpx

from tests.support.incidents import drift
from tests.support.monitoring import alertmanager, prometheus
from tests.support.pagers import PagerDuty, Slack
from tests.support.receiver import Receiver
from tests.support.server import eventually


def test_drift_and_its_end_reach_each_receiver_in_words_and_with_a_link(
    start_server, new_database, tmp_path
):
    # Not a shared server: with other tests' streams, a scrape may take over its one second.
    server = start_server(new_database("sqlite"))
    stream = server.stream("chat", 'guard "v2" \\ {{ .Value }} <!channel> & 模型')
    drift(stream)
    page = stream.alerts()[0]["url"]

    def heard(status):
        alerts = (alert for each in list(receiver.accepted) for alert in each.json["alerts"])
        wanted = ("GuardcalMedianDrift", status)
        return [a for a in alerts if (a["labels"]["alertname"], a["status"]) == wanted]

    def slack_said(start):
        shown = (each.json["attachments"][0] for each in list(slack.accepted))
        return [each for each in shown if start in each["text"]]

    with (
        Receiver() as receiver,
        Slack() as slack,
        PagerDuty() as pager,
        alertmanager(tmp_path, receiver, slack, pager) as port,
        prometheus(tmp_path, server, port),
    ):
        firing, *_ = eventually(lambda: heard("firing"), 80)
        told, *_ = eventually(lambda: slack_said("Warning: The benign median"), 30)
        eventually(lambda: pager.open, 30)
        stream.call("POST", "/baseline")
        eventually(lambda: heard("resolved") and slack_said("Resolved: The benign median"), 60)
        eventually(lambda: not pager.open, 30)

    assert firing["labels"] == {
        "alertname": "GuardcalMedianDrift",
        "source": "chat",
        "detector": stream.detector,
        "kind": "median_drift",
        "severity": "warning",
    }
    summary, link = firing["annotations"]["summary"], firing["annotations"]["link"]
    assert f"chat ({stream.detector}) has moved" in summary
    assert re.search(r"baseline of 0\.000\d+ to 0\.00\d+\.$", summary)
    assert link == told["title_link"] == pager.pages[0]["client_url"] == page
    assert server.http.get(link).status_code == 200
    assert html.escape(summary, quote=False) in told["text"]
    assert f"<{page}|Open in guardcal>" in told["text"]
    assert "<!channel>" not in str(told)
    assert "has moved from its baseline" in pager.pages[0]["payload"]["summary"]


def test_the_templates_leave_another_services_alerts_as_they_were(tmp_path):
    alerts = [{"labels": {"alertname": "DiskFull"}, "annotations": {"summary": "Not ours"}}]
    with (
        Receiver() as receiver,
        Slack() as slack,
        PagerDuty() as pager,
        alertmanager(tmp_path, receiver, slack, pager) as port,
        httpx.Client(transport=httpx.HTTPTransport(retries=8, verify=False), timeout=30) as http,
    ):
        http.post(f"http://127.0.0.1:{port}/api/v2/alerts", json=alerts).raise_for_status()
        eventually(lambda: slack.accepted and pager.pages, 30)
    (shown,) = slack.accepted[0].json["attachments"]
    assert (shown["title"], shown["text"]) == ("[FIRING:1]  (DiskFull)", "")
    assert shown["title_link"].endswith("/#/alerts?receiver=on-call")
    assert pager.pages[0]["payload"]["summary"] == shown["title"]
