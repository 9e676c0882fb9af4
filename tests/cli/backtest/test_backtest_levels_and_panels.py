from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy import stats

from guardcal.domain.errors import InvalidInputError
from tests.support.backtests import run, streams, timed
from tests.support.browser import Visit, browser  # noqa: F401
from tests.support.panels import RemotePanel
from tests.support.simulate import START, benign

NAMES = ("a", "b", "c")
PANEL = ("--panel", "input", "--score-column", "scores.*")


def requests(table, start=START, attack=(), names=NAMES):
    rows = timed(table, start)
    for i, row in enumerate(rows):
        row["scores"] = dict(zip(names, row.pop("score"), strict=True))
        row["label"] = "attack" if i in attack else "benign"
    return rows


def counts(rate):
    return rate["count"], rate["total"]


def test_a_level_is_scipys_bound_on_the_scores_before_each_batch(write):
    scores = benign(np.random.default_rng(0), 1500)
    path = write(timed(scores))
    [result] = streams(path, "--levels", "review=0.1,block=0.005")
    assert list(result["levels"]) == ["block", "review"]
    assert result | {"levels": {}, "statement": ""} == streams(path)[0] | {"statement": ""}
    for level in result["levels"].values():
        expected, flags = [], []
        for n in range(100, 1501, 100):
            allowed = (
                np.count_nonzero(stats.binom.cdf(np.arange(n), n, level["budget"]) <= 0.05) - 1
            )
            expected.append(np.sort(scores[:n])[-1 - allowed] if allowed >= 0 else None)
            flags += list(scores[n : n + 100] > expected[-1]) if allowed >= 0 else []
        assert [entry["threshold"] for entry in level["thresholds"]] == expected
        assert counts(level["fpr"]) == (sum(flags), len(flags))
        assert f"of the {len(flags):,} benign scores that met its threshold" in result["statement"]
    assert result["levels"]["block"]["certified_share"] == pytest.approx(900 / 1499)


def test_a_level_over_its_budget_is_in_the_headline_though_the_main_one_is_kept(write):
    scores = benign(np.random.default_rng(1), 4000)
    scores[3900:] = [2] * 15 + [0] * 85
    shown = run(
        write(timed(scores)), "--budget", 0.1, "--confidence", 0.99, "--levels", "block=0.002"
    ).stdout
    headline = shown.splitlines()[0]
    assert headline.startswith("Within budget")
    assert headline.endswith("Level block would have been over its budget of 0.2%.")
    assert "\nLevels\n" in shown


def test_a_level_that_never_certified_says_what_it_takes(write):
    shown = run(write(timed(benign(np.random.default_rng(2), 400))), "--levels", "block=0.001")
    assert "ended as warming_up, and takes at least 2,995 scores" in shown.stdout


def test_a_live_panel_fed_the_same_batches_agrees(server, source, write):
    rng = np.random.default_rng(3)
    table = np.column_stack([benign(rng, 3600), benign(rng, 3600), -benign(rng, 3600)])
    table[2600:, 1] = benign(rng, 1000, 2)
    rows = requests(table, datetime.now(UTC) - timedelta(hours=2), set(range(7, 3600, 50)))
    rows = [row | {"group": f"u{rng.integers(400)}"} for row in rows]
    [result] = streams(write(rows), *PANEL, "--weight", "a=3", "--flag-below", "c", "--batch", 200)

    server.stream(source, "c").set_policy(flag="below")
    panel = RemotePanel(server, source, {"a": 3, "b": 1, "c": 1})
    live = [panel.send({"requests": rows[i : i + 200]}).json() for i in range(0, len(rows), 200)]
    alerts, stored = panel.alerts(), panel.scores()
    server.call("DELETE", panel.definition)
    assert [(t["thresholds"], t["status"]) for t in result["thresholds"]] == [
        (receipt["threshold"]["thresholds"], receipt["threshold"]["status"]) for receipt in live
    ]
    assert alerts
    assert sorted(a["kind"] for a in result["alerts"]) == sorted(a["kind"] for a in alerts)
    flags = [row["flagged"] for row in stored if row["label"] == "benign"]
    assert counts(result["fpr"]) == (flags.count(True), len(flags) - flags.count(None))


def test_a_panels_rates_match_counts_made_request_by_request(write):
    rng, attack = np.random.default_rng(4), set(range(5, 1200, 10))
    risk = rng.normal(size=(1200, 3)) + rng.normal(size=(1200, 1))
    risk[sorted(attack)] += [4, 3, 0]
    flags = ("--weight", "a=2", "--flag-below", "c", "--cutoff", 2, "--budget", 0.04)
    [result] = streams(write(requests(risk * [1, 1, -1], attack=attack)), *PANEL, *flags)

    seen = []
    for i in range(100, 1200):
        if served := result["thresholds"][i // 100 - 1]["thresholds"]:
            past = [risk[j] for j in range(i // 100 * 100) if j not in attack]
            ranked = np.sort(past, axis=0)[::-1]
            plain = [ranked[len(past) // part, k] for k, part in enumerate((50, 100, 100))]
            cuts = ([served["a"], served["b"], -served["c"]], plain, [2, 2, -2])
            seen.append((i in attack, [risk[i] > cut for cut in cuts]))

    def tally(label, flagged):
        found = [bool(flagged(by_rule)) for bad, by_rule in seen if bad == label]
        return sum(found), len(found)

    for rule, rates in enumerate((result, result["percentile"], result["cutoff"])):
        for label, field in ((False, "fpr"), (True, "recall")):
            assert counts(rates[field]) == tally(label, lambda f, rule=rule: f[rule].any())
    assert [m["detector"] for m in result["members"]] == list(NAMES)
    for k, member in enumerate(result["members"]):
        for label, field, kind in ((False, "fpr", "flags"), (True, "recall", "attacks")):
            own = tally(label, lambda f, k=k: f[0][k])
            alone = tally(label, lambda f, k=k: f[0][k] and f[0].sum() == 1)
            assert (counts(member[field]), member[f"{kind}_alone"]) == (own, alone[0])
            assert member[f"share_of_{kind}"] == own[0] / result[field]["count"]


def test_a_member_whose_ties_waste_its_share_is_named(write):
    table = np.random.default_rng(5).random((1000, 3))
    table[:, 1] = table[:, 1].round()
    shown = run(write(requests(table)), *PANEL).stdout
    assert "tied scores left part of the share of b unspent" in shown
    assert "of benign requests" in shown.splitlines()[0]
    assert "\nMembers\n" in shown


def test_a_panel_that_never_certified_says_what_it_takes(write):
    shown = run(write(requests(np.random.default_rng(6).random((300, 3)))), *PANEL).stdout
    assert "300 benign requests, the stream ended as warming_up" in shown
    assert "at least 313" in shown


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--weight", "a=0"], "a number above 0"),
        (["--weight", "a=nan"], "a number above 0"),
        (["--weight", "2"], "a member and a number"),
        (["--weight", "d=2"], '--weight "d" is not one of its members, "a", "b", "c"'),
        (["--flag-below", "d"], '--flag-below "d" is not one of its members'),
        (["--levels", "block=0.001"], "no levels"),
        (["--window-size", "200"], "never certify .* a panel of 3.*313"),
    ],
)
def test_bad_panel_flags_are_named(write, flags, message):
    with pytest.raises(InvalidInputError, match=message):
        run(write(requests([[1, 2, 3]])), *PANEL, *flags)


def test_a_weight_needs_a_panel(write):
    with pytest.raises(InvalidInputError, match="need --panel"):
        run(write(timed([0.1])), "--weight", "a=2")


def test_the_page_plots_each_level_and_member(browser, write, tmp_path):  # noqa: F811
    table, page, hostile = np.random.default_rng(7).random((700, 2)), tmp_path / "a.html", "<b>'"
    for rows, flags, titles in (
        (timed(table[:, 0]), ("--levels", "review=0.1,never=0.001"), ["", " of level review"]),
        (requests(table, names=(hostile, "z")), PANEL, [f" of {hostile}", " of z"]),
    ):
        run(write(rows), *flags, "--html", page)
        with Visit(browser, page.as_uri(), viewport={"width": 360, "height": 700}) as visit:
            headings = visit.page.locator("h3").all_inner_texts()
            assert headings[1] == ("Members" if flags is PANEL else "Levels")
            assert headings[4:] == [f"The threshold{title}" for title in titles]
            assert visit.page.evaluate("Object.keys(Chart.instances).length") == 4
            assert visit.page.evaluate("document.documentElement.scrollWidth") <= 360
            assert visit.faults == visit.outside == []
