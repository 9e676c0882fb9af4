"""The shipped configuration, on a real Prometheus and Alertmanager."""

import re
import subprocess
from contextlib import contextmanager

from tests.support.incidents import drift
from tests.support.needs import ROOT, free_port, program
from tests.support.receiver import Receiver
from tests.support.server import eventually


def copy_config(folder, addresses):
    """As shipped, but for the addresses and the waits."""
    for path in (ROOT / "deploy").glob("*.yml"):
        text = re.sub(r"127\.0\.0\.1:(\d+)", lambda m: addresses[int(m[1])], path.read_text())
        text = re.sub(r"((scrape|evaluation|group)_(interval|wait)): \w+", r"\1: 1s", text)
        (folder / path.name).write_text(text)


@contextmanager
def running(folder, *command):
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield
        finally:
            process.kill()


def test_drift_and_its_end_reach_a_receiver_through_the_shipped_rules(
    start_server, new_database, tmp_path
):
    # Not a shared server: with other tests' streams, a scrape may take over its one second.
    server, alertmanager = start_server(new_database("sqlite")), f"127.0.0.1:{free_port()}"
    stream = server.stream("chat", 'guard "v2" \\ {{ .Value }} 模型')

    def heard(status):
        alerts = (alert for each in list(receiver.accepted) for alert in each.json["alerts"])
        wanted = ("GuardcalMedianDrift", status)
        return [a for a in alerts if (a["labels"]["alertname"], a["status"]) == wanted]

    with Receiver() as receiver:
        addresses = {8000: f"127.0.0.1:{server.port}", 9093: alertmanager}
        copy_config(tmp_path, addresses | {5001: receiver.url.split("/")[2]})
        with (
            running(
                tmp_path,
                program("prometheus-alertmanager", "alertmanager"),
                "--config.file=alertmanager.yml",
                "--storage.path=alertmanager",
                f"--web.listen-address={alertmanager}",
                "--cluster.listen-address=",
            ),
            running(
                tmp_path,
                program("prometheus"),
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=prometheus",
                f"--web.listen-address=127.0.0.1:{free_port()}",
                "--rules.alert.resend-delay=1s",
            ),
        ):
            drift(stream)
            firing, *_ = eventually(lambda: heard("firing"), 80)
            stream.call("POST", "/baseline")
            eventually(lambda: heard("resolved"), 60)

    assert firing["labels"] == {
        "alertname": "GuardcalMedianDrift",
        "source": "chat",
        "detector": stream.detector,
        "kind": "median_drift",
        "severity": "warning",
    }
    assert f"chat ({stream.detector}) has moved" in firing["annotations"]["summary"]
