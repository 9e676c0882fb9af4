import re
import subprocess

import pytest

from guardcal.text.advice import _WORDS as KINDS
from tests.support.needs import ROOT, program
from tests.support.scrape import Scrape

RULES = (ROOT / "deploy" / "rules.yml").read_text()
NAMES = re.findall(r"- alert: (\w+)", RULES)


@pytest.mark.parametrize(
    "command",
    [
        "promtool check config prometheus.yml",
        "promtool test rules rules.test.yml",
        "amtool check-config alertmanager.yml",
    ],
)
def test_the_makers_tools_pass_the_shipped_files(command):
    name, *arguments = command.split()
    done = subprocess.run([program(name), *arguments], cwd=ROOT / "deploy", capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_kind_of_alert_has_a_rule():
    assert set(re.findall(r'kind="(\w+)"', RULES)) == set(KINDS)


def test_the_catch_all_leaves_out_just_the_kinds_that_have_a_rule():
    (left_out,) = re.findall(r'kind!~"([\w|]+)"', RULES)
    assert sorted(left_out.split("|")) == sorted(re.findall(r'kind="(\w+)"', RULES))


def test_every_rule_has_a_unit_test_and_a_runbook_entry():
    tested = re.findall(r"alertname: (\w+)", (ROOT / "deploy" / "rules.test.yml").read_text())
    headings = re.findall(r"^#+ (.*)", (ROOT / "docs" / "runbook.md").read_text(), re.MULTILINE)
    assert set(tested) == set(NAMES)
    assert {*NAMES, *KINDS} <= set(re.findall(r"\w+", " ".join(headings)))


def test_the_rules_read_only_metrics_that_are_served(shared_server):
    server = shared_server("sqlite")
    scrape = Scrape(server.http)
    served = {each.name for each in (*scrape.families, *scrape.samples)}
    assert set(re.findall(r"\bguardcal_\w+", RULES)) <= served
