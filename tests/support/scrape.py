"""Reading /metrics with Prometheus's own parser."""

import subprocess

from prometheus_client.parser import text_string_to_metric_families

from tests.support.needs import program

REQUESTS = "http_request_duration_seconds_count"
SCORES = "/v1/sources/{source}/scores"


class Scrape:
    """Names are given without their `guardcal_` prefix."""

    def __init__(self, http):
        reply = http.get("/metrics")
        assert reply.status_code == 200, reply.text
        self.text = reply.text
        self.families = list(text_string_to_metric_families(reply.text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def find(self, name, **labels):
        named = (s for s in self.samples if s.name == f"guardcal_{name}")
        return [sample for sample in named if labels.items() <= sample.labels.items()]

    def value(self, name, **labels):
        """Of the one series that matches, or None if none does."""
        found = self.find(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def sources(self, name):
        return {sample.labels["source"] for sample in self.find(name)}

    def assert_promtool_passes(self):
        command = [program("promtool"), "check", "metrics"]
        done = subprocess.run(command, input=self.text.encode(), capture_output=True)
        assert done.returncode == 0, done.stderr
