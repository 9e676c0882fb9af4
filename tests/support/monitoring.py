"""A real Prometheus and Alertmanager on the shipped configuration, and on loopback only."""

import re
from contextlib import ExitStack, contextmanager, suppress

import httpx

from tests.support.needs import ROOT, program
from tests.support.pagers import ROUTING_KEY
from tests.support.processes import free_port, running


@contextmanager
def prometheus(folder, server, alertmanager_port=None):
    """Gives a function that runs an instant query. Until Prometheus is up it finds nothing."""
    address = f"127.0.0.1:{free_port()}"
    _copy(folder, {8000: server.port, 9093: alertmanager_port}, "prometheus.yml", "rules.yml")
    if not alertmanager_port:
        config = folder / "prometheus.yml"
        config.write_text(config.read_text().partition("alerting:")[0])

    def query(expression):
        with suppress(httpx.TransportError):
            reply = http.get("/api/v1/query", params={"query": expression})
            if reply.status_code != 503:
                assert reply.is_success, f"{expression}: {reply.text}"
                return reply.json()["data"]["result"]
        return []

    with ExitStack() as stack:
        http = stack.enter_context(httpx.Client(base_url=f"http://{address}", verify=False))
        flags = ["--config.file=prometheus.yml", "--rules.alert.resend-delay=1s"]
        flags += ["--storage.tsdb.path=prometheus", f"--web.listen-address={address}"]
        stack.enter_context(running(folder, program("prometheus"), *flags))
        yield query


@contextmanager
def alertmanager(folder, webhook, slack, pager):
    """Gives its port. Slack and PagerDuty get their address, and nothing about the message."""
    port, config = free_port(), folder / "alertmanager.yml"
    _copy(folder, {5001: httpx.URL(webhook.url).port}, config.name, "guardcal.tmpl")
    config.write_text(
        config.read_text()
        + f"    slack_configs: [{{api_url: '{slack.url}', send_resolved: true}}]\n"
        + f"    pagerduty_configs: [{{url: '{pager.url}', routing_key: '{ROUTING_KEY}'}}]\n"
    )
    flags = [f"--config.file={config.name}", "--storage.path=alertmanager"]
    flags += [f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="]
    with running(folder, program("prometheus-alertmanager", "alertmanager"), *flags):
        yield port


def _copy(folder, ports, *names):
    """As shipped, but for the ports and the waits."""
    for name in names:
        text = (ROOT / "deploy" / name).read_text()
        text = re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda port: str(ports[int(port[0])]), text)
        text = re.sub(r"((scrape|evaluation|group)_(interval|wait)): \w+", r"\1: 1s", text)
        (folder / name).write_text(text)
