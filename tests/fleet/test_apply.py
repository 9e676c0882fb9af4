import json

import pytest

from guardcal.domain.errors import GuardcalError
from tests.support.server import eventually

FLEET = """\
rules:
  - {source: "S:*", policy: {budget: 1e-2}}
  - source: "S:free:*"
    detector: injection@*
    policy: &free
      budget: 0.02
      borrow_from: "S:free:*"
  - {source: "S:trial:*", policy: *free}
  - {detector: S@v3, policy: {mode: shadow}}
"""


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture
def write(tmp_path, source):
    def write(text):
        (path := tmp_path / "fleet.yaml").write_text(text.replace("S", source))
        return path

    return write


def test_one_file_sets_up_a_fleet_and_check_follows_it(guardcal, server, write, source):
    paid = [server.stream(f"{source}:paid:{n}", "injection@v2") for n in range(7)]
    for stream in paid:
        stream.post([0.1])
    file = write(FLEET)
    preview = guardcal("apply", file, "--dry-run")
    assert preview == guardcal("apply", file, "--check", exit_code=1)
    assert preview.replace(source, "S").splitlines()[3:8] == [
        '+ rule 4: source "*", detector "S@v3": {mode: shadow}',
        "",
        "The policy changes for 7 existing streams.",
        "  budget 0.02 -> 0.01",
        "    " + ", ".join(f"S:paid:{n} (injection@v2)" for n in range(5)) + " and 2 more",
    ]
    assert paid[0].get("/policy")["budget"] == 0.02
    assert guardcal("apply", file).endswith("Applied.\n")
    assert guardcal("apply", file, "--check") == f"The service matches {file}.\n"
    eventually(lambda: all(stream.get()["budget"] == 0.01 for stream in paid))
    assert server.stream(f"{source}:free:later", "injection@v9").post([0.1])["budget"] == 0.02
    assert "inherited from rule 1" in guardcal(
        "policy", paid[0].source, "--detector", "injection@v2"
    )

    file = write(FLEET.replace("shadow", "enforce"))
    assert guardcal("apply", file, "--check", exit_code=1).replace(source, "S").splitlines()[
        :2
    ] == [
        '- rule 4: source "*", detector "S@v3": {mode: shadow}',
        '+ rule 4: source "*", detector "S@v3": {mode: enforce}',
    ]
    assert json.loads(guardcal("apply", file, "--json"))["changed"]


@pytest.mark.parametrize(
    ("right", "wrong", "error"),
    [
        ("budget: 0.02", "budgte: 0.02", r"line 6: rules\[1\].policy.budgte: is not a known field"),
        ("budget: 0.02", "budget: 2%", r"line 6: rules\[1\].policy.budget: must be a finite"),
        ("budget: 0.02", "budget: .nan", "line 6: .* a finite number"),
        ("budget: 0.02", "budget: !!bool x", "line 6: "),
        ("budget: 0.02", "window_size: 10", r"line 3: rules\[1\]: .* at least 299"),
        ("budget: 0.02", "borrow_from: x", 'line 7: found duplicate key "borrow_from"'),
        ("mode: shadow", "mode: off", r"line 9: rules\[3\].policy.mode: .*'shadow'"),
        (", policy: {mode: shadow}", "", r"line 9: rules\[3\].policy: is required"),
        ("injection@*", "2026-01-31", "line 4: .* Put text in quotes"),
        ("injection@*", "*", "line 4: .* needs quotes"),
        ("injection@*", "!!python/name:os.getcwd", "line 4: "),
        ("1e-2}}", "1e-2}", "from line 2"),
        ("rules:\n", "rules:\n\t", "line 2: .* not tabs"),
        ("rules:", "rule:", "line 1: rule: is not a section"),
        (FLEET, "# nothing\n", "write `rules: \\[\\]`"),
        (FLEET, "rules:\n", "line 1: rules: .*list"),
        (FLEET, "rules: &a [*a]\n", "refers to itself"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_refused_with_its_line(guardcal, server, write, right, wrong, error):
    with pytest.raises(GuardcalError, match=error):
        guardcal("apply", write(FLEET.replace(right, wrong)))
    assert server.call("GET", "/v1/policy/rules") == {"rules": []}


def test_a_size_may_be_written_with_an_exponent(guardcal, server, write):
    guardcal("apply", write("rules: [{source: none-such, policy: {window_size: 1e4}}]"))
    assert server.call("GET", "/v1/policy/rules")["rules"][0]["policy"] == {"window_size": 10_000}


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_check_names_the_streams_that_override_an_unchanged_file(guardcal, server, write, source):
    guardcal("apply", file := write(FLEET))
    server.stream(f"{source}:looser").set_policy(budget=0.2, confidence=0.9)
    server.stream(f"{source}:same").set_policy(budget=0.01)
    server.stream(f"{source}:free:same", "injection@v2").set_policy(budget=0.02)
    _, _, summary, *listed = guardcal("apply", file, "--check").splitlines()
    assert summary.startswith("The rules are overridden on 1 stream.")
    assert listed == ["  budget", f"    {source}:looser"]


def test_a_new_rule_that_matches_no_stream_is_pointed_out(guardcal, server, write, source):
    server.stream(f"{source}:free:a", "injection@v2").post([0.1])
    assert "No stream matches rule 3, rule 4 yet." in guardcal("apply", write(FLEET))
    assert "No stream matches" not in guardcal("apply", write(FLEET.replace("1e-2", "0.03")))


def test_a_cutover_warns_of_sources_without_the_new_detector(guardcal, server, write, source):
    for tenant, version in (("ready", "v2"), ("ready", "v3"), ("behind", "v2")):
        server.stream(f"{source}:{tenant}", f"{source}@{version}").post([0.1])
    assert "Warning" not in guardcal("apply", write(FLEET))
    preview = guardcal("apply", write(FLEET.replace("@v3", "@v2")), "--dry-run")
    assert f"1 source, a detector stops enforcing and none starts: {source}:behind.\n" in preview
