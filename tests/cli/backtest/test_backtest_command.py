import json
import re
import shlex
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from typer.testing import CliRunner

from guardcal.cli.main import app
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.policy import Policy
from tests.support.backtests import run, streams, timed
from tests.support.browser import Visit, browser  # noqa: F401
from tests.support.needs import ROOT
from tests.support.simulate import benign


def test_a_live_server_fed_the_same_batches_agrees(stream, write):
    rng = np.random.default_rng(0)
    scores = np.concatenate([benign(rng, 2600), benign(rng, 1000, 2)])
    rows = timed(scores, datetime.now(UTC) - timedelta(hours=2))
    for row in rows:
        attack = rng.random() < 0.02
        row |= {"group": f"u{rng.integers(400)}", "label": "attack" if attack else "benign"}
    [result] = streams(write(rows), "--on-drift", "tighten", "--batch", 200)

    stream.set_policy(on_drift="tighten")
    live = [stream.post(rows[start : start + 200]) for start in range(0, len(rows), 200)]
    assert [(t["threshold"], t["status"]) for t in result["thresholds"]] == [
        (record["threshold"], record["status"]) for record in live
    ]
    assert result["alerts"]
    assert sorted((a["kind"], a["severity"]) for a in result["alerts"]) == sorted(
        (a["kind"], a["severity"]) for a in stream.alerts()
    )
    flags = [score["flagged"] for score in stream.scores() if score["label"] == "benign"]
    assert result["fpr"]["count"] == flags.count(True)
    assert result["fpr"]["total"] == len(flags) - flags.count(None)


def test_order_repeats_and_other_streams_change_nothing(write):
    rng = np.random.default_rng(1)
    own = timed(benign(rng, 600), source="a", detector="x")
    own = [row | {"id": f"r{i}"} for i, row in enumerate(own)]
    other = [row | {"detector": "y", "score": 1 - row["score"]} for row in own]
    [alone] = streams(write(own))
    mixed = write(rng.permutation(own + other + own[:50]).tolist())
    first, second = streams(mixed)
    assert first == alone
    assert (second["detector"], second["scores"]) == ("y", 600)
    assert streams(mixed, "--detector", "x") == [alone]
    result = run(mixed)
    assert "a (x): left out 50 scores whose id came before" in result.stderr
    assert "of 2 streams would have kept" in result.stdout


def test_attacks_with_no_times_are_spread_over_the_log(write):
    rows = timed(benign(np.random.default_rng(2), 1000), label="benign")
    [result] = streams(write(rows + [{"score": 0.99, "label": "attack"}] * 50))
    assert (result["scores"], result["attacks"], result["recall"]["rate"]) == (1000, 50, 1)


def test_a_log_too_short_to_certify_says_so(write, tmp_path):
    result = run(write(timed([0.1])), "--cutoff", 0.5, "--html", tmp_path / "page.html")
    assert "nothing to judge" in result.stdout
    assert "With 1 benign score, the stream ended as warming_up" in result.stdout


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        ([{"score": 0.1}], [], "needs the time of each score.*--time-column"),
        ([*timed([0.1]), {"score": 0.2}], [], "line 2 has no time"),
        (timed([0.1, 0.2], id="same"), [], "has another score"),
        (timed([0.1]), ["--budget", "2"], "--budget is 2; it should be less than"),
        (timed([0.1]), ["--window-size", "10"], "can never certify"),
        (timed([0.1]), ["--on-drift", "hold"], "'follow' or 'tighten'"),
        (timed([0.1]), ["--cutoff", "nan"], "finite"),
        (timed([0.1]), ["--source", "a b"], "--source"),
    ],
)
def test_bad_input_is_named(write, rows, flags, message):
    with pytest.raises(InvalidInputError, match=message):
        run(write(rows), *flags)


def test_the_page_never_overwrites_the_log(write):
    path = write(timed([0.1]))
    with pytest.raises(InvalidInputError, match="would overwrite"):
        run(path, "--html", path)


def test_every_policy_field_is_a_flag(write):
    values = asdict(Policy(budget=0.05, set_aside_groups=False, max_age_seconds=None))
    del values["borrow_from"]
    typed = values | {"levels": "block=0.01"}
    values["levels"] = {"block": 0.01}
    flags = [f"--{f.replace('_', '-')}={json.dumps(v).strip(chr(34))}" for f, v in typed.items()]
    policy = json.loads(run(write(timed([0.1])), *flags, "--json").stdout)["policy"]
    assert values.items() <= policy.items()


def test_the_page_draws_offline_fits_a_phone_and_keeps_names_as_text(browser, write, tmp_path):  # noqa: F811
    rng, name, page = np.random.default_rng(3), "<img src=x>'\"", tmp_path / "page.html"
    rows = timed(benign(rng, 500), detector=name) + timed(benign(rng, 500), detector="b")
    run(write(rows), "--cutoff", 0.5, "--html", page)
    with Visit(browser, page.as_uri(), viewport={"width": 375, "height": 700}) as visit:
        assert "streams would have kept the budget" in visit.page.inner_text(".verdict")
        assert name in visit.page.inner_text("main")
        assert visit.page.evaluate("Object.keys(Chart.instances).length") == 6
        assert visit.page.evaluate("document.documentElement.scrollWidth") <= 375
        assert visit.faults == visit.outside == []


def test_the_tutorial_runs_as_written(server, tmp_path, monkeypatch, capsys):
    text = (ROOT / "docs/tutorial.md").read_text()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GUARDCAL_URL", server.url)
    printed = ""
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(block, {})
            printed += capsys.readouterr().out
        elif block != "guardcal serve\n":
            for line in block.splitlines():
                done = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
                assert done.exit_code == 0, done.output
                assert "Too old" not in done.output
                printed += done.stdout
    shown = "".join(re.findall(r"^```text\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    assert shown
    assert [line for line in shown.splitlines() if line not in printed] == []
    assert (tmp_path / "backtest.html").exists()
