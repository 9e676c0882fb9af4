"""What the bad days leave in storage, and what the API says about them."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.support import released
from tests.support.load import sql
from tests.support.oracle import oracle_threshold
from tests.support.receiver import Receiver
from tests.support.scrape import Scrape
from tests.support.server import eventually
from tests.support.simulate import benign
from tests.support.stories import FLOOD

RELEASED_ALERT_FIELDS = {
    *("id", "source", "detector", "kind", "state", "severity", "direction", "summary", "url"),
    *("started_at", "resolved_at"),
}


def window(stream):
    return [row["score"] for row in stream.scores(window=True)]


def served(record):
    return [record[field] for field in ("status", "reason", "threshold", "n", "alerts", "version")]


def firing(stream):
    return {alert["kind"]: alert for alert in stream.alerts(state="firing")}


def where(stream):
    return f"WHERE stream_id = (SELECT id FROM streams WHERE source = '{stream.source}')"


def test_an_outage_stays_out_of_the_window_across_restarts(start_server, database_url, rng):
    with Receiver() as receiver:
        server = start_server(database_url, **receiver.settings)
        stream, before, after = server.stream("chat"), benign(rng, 3_000), benign(rng, 500)
        healthy = stream.post_in(1_500, before)["threshold"]
        record = stream.post_in(100, np.zeros(300))
        assert served(record)[:5] == ["held", "constant_scores", healthy, 3_000, ["stuck"]]
        (message,) = eventually(lambda: receiver.notifications("chat"))
    alert = firing(stream)["stuck"]
    assert message["data"].keys() == RELEASED_ALERT_FIELDS
    assert alert.keys() == RELEASED_ALERT_FIELDS | {"facts", "actions"}
    assert (alert["severity"], alert["facts"]["score"]) == ("critical", 0)

    server.kill()
    server.start()
    assert served(stream.post(np.zeros(100))) == served(record)
    record = stream.post(after)
    assert (record["status"], record["alerts"]) == ("certified", [])
    assert sorted(window(stream)) == sorted([*before, *after])
    assert record["threshold"] == oracle_threshold(window(stream))
    assert len(stream.scores()) == 3_900

    # A change of policy drops the cached window, so this one is read from the database.
    stream.set_policy(budget=0.05)
    assert stream.get()["threshold"] == oracle_threshold([*before, *after], 0.05)


@pytest.fixture
def honest(rng):
    return benign(rng, 900).tolist()


@pytest.fixture
def abused(stream, honest):
    stream.post({"score": score, "group": f"user-{n}"} for n, score in enumerate(honest))
    stream.post([0.99999] * 10, group="abuser <é>")
    return stream


def test_an_abuser_is_set_aside_and_every_reply_says_so(abused, honest):
    record = abused.get()
    assert (record["threshold"], record["n"]) == (oracle_threshold(honest), 900)
    assert (record["set_aside"], record["alerts"]) == ({"groups": 1, "scores": 10}, [])
    assert "leaves out 10 scores from 1 group" in record["statement"]
    assert sorted(window(abused)) == sorted(honest)
    assert abused.get("/interval")["measured_fpr"]["count"] == 10
    what_if = abused.get(budget=0.05)
    assert what_if["threshold"] == oracle_threshold(honest, 0.05)
    assert "leaves out 10 scores from 1 group" in what_if["statement"]

    abused.set_policy(set_aside_groups=False)
    assert (abused.get()["set_aside"], len(window(abused))) == (None, 910)
    assert abused.get("/groups", set_aside=True)["groups"] == []


def test_pages_of_groups_give_each_once_with_the_most_flagged_first(abused):
    groups, query = [], {"limit": 400}
    while query.get("cursor", True):
        page = abused.get("/groups", **query)
        groups += page["groups"]
        query["cursor"] = page["next_cursor"]
    assert len(groups) == len({group["group"] for group in groups}) == 901
    abuser = {"group": "abuser <é>", "scores": 10, "flagged": 10, "set_aside": True}
    assert abuser.items() <= groups[0].items()
    flagged = [group["flagged"] for group in groups]
    assert flagged == sorted(flagged, reverse=True)
    assert sum(flagged[1:]) == abused.get()["allowed"]
    assert abused.get("/groups", set_aside=True)["groups"] == groups[:1]


def test_late_scores_are_counted_once_and_a_replay_gives_the_same_receipt(server, stream, rng):
    stream.post(benign(rng, 200))
    before = Scrape(server.http).value("scores_late_total")
    slow = (datetime.now(UTC) - timedelta(hours=2)).isoformat()
    scores = [0.001, *({"score": s, "observed_at": slow} for s in benign(rng, 300).tolist())]
    options = {"json": {"scores": scores}, "headers": {"Idempotency-Key": "k"}}
    for params in ({}, {}, {"wait": True}):
        receipt = stream.request("POST", "/scores", params=params, **options).json()
        assert (receipt["accepted"], receipt["late"]) == (301, 300)
    assert Scrape(server.http).value("scores_late_total") == before + 300
    assert receipt["threshold"]["warnings"] == ["late_scores"]
    assert stream.post(benign(rng, 500))["warnings"] == []


def test_an_alerts_own_actions_undo_the_flood(server, settled, rng):
    before = settled.get()
    settled.post_in(250, benign(rng, 500, FLOOD))
    alert = firing(settled)["median_drift"]
    facts, (accept, remove) = alert["facts"], alert["actions"]
    assert facts["current"] == settled.get("/drift")["median"]["current"]["value"]
    assert facts["serving"]["threshold"] == settled.get()["threshold"]
    assert (accept, remove["kind"]) == ({"kind": "accept", "arguments": {}}, "remove")
    body = {"source": settled.source, **remove["arguments"]}
    assert server.call("POST", "/v1/scores/remove", body)["removed"] == 500
    assert served(settled.get())[:5] == served(before)[:5]


@pytest.mark.parametrize(("flag", "sign"), [("above", 1), ("below", -1)])
def test_nothing_stricter_than_strictest_threshold_is_served(stream, rng, flag, sign):
    stream.set_policy(flag=flag, strictest_threshold=sign * 0.01)
    good = stream.post(sign * benign(rng, 3_000))["threshold"]
    record = stream.post_in(250, sign * benign(rng, 750, -3))
    assert served(record)[:3] == ["held", "strictest_threshold", good]
    stream.set_policy(strictest_threshold=None)
    assert stream.get()["status"] == "certified"
    assert 0 < sign * stream.get()["threshold"] < 0.01


@pytest.mark.parametrize("sums", ["NULL", "'junk'"])
def test_a_rebuild_is_logged_and_changes_nothing_that_is_served(server, source, rng, sums):
    kept, rebuilt = (server.stream(f"{source}-{name}") for name in ("kept", "rebuilt"))
    history, more = (benign(rng, 2_500), benign(rng, 500, FLOOD)), benign(rng, 500)
    for stream in (kept, rebuilt):
        stream.set_policy(on_drift="tighten")
        assert [stream.post(scores) for scores in history][-1]["status"] == "held"
    alerts = firing(rebuilt)
    sql(server.database_url, f"UPDATE stream_state SET state = {sums} {where(rebuilt)}")
    assert served(rebuilt.post([0.9], label="attack")) == served(kept.post([0.9], label="attack"))
    assert [a["id"] for a in firing(rebuilt).values()] == [a["id"] for a in alerts.values()]
    assert served(rebuilt.post(more)) == served(kept.post(more))
    assert server.log.count(f"Rebuilding the monitors of {source}") == 1


def test_decisions_with_an_unknown_key_are_refused_and_left_as_they_are(server, settled, rng):
    url, before = server.database_url, settled.get()

    def stored():
        return sql(url, f"SELECT decisions FROM stream_state {where(settled)}")[0][0]

    def store(text):
        # A colon that follows no space would be taken for a parameter.
        text = json.dumps(json.loads(text))
        sql(url, f"UPDATE stream_state SET decisions = '{text}' {where(settled)}")
        return text

    good = stored()
    newer = json.loads(good)
    newer["journal"]["start"]["hold"] = True
    spoilt = store(json.dumps(newer))
    try:
        assert settled.post(benign(rng, 100)) is None
        eventually(lambda: "recalibration_failing" in settled.get()["warnings"])
        assert (served(settled.get()), stored()) == (served(before), spoilt)
    finally:
        store(good)
    record = settled.post(benign(rng, 100))
    assert (record["n"], record["warnings"]) == (3_200, [])


def test_a_flood_from_before_an_upgrade_can_be_removed(engine, database_url, start_server):
    folder = released.FOLDER / "0.1.0-incidents"
    released.restore(folder / f"{engine}.xz", database_url)
    server = start_server(database_url, **released.SETTINGS)
    for source, n in [("flood-held", 2_500), ("flood-past", 3_500), ("flood-past-accepted", 4_000)]:
        stream = server.stream(source)
        times = {row["seq"]: row["observed_at"] for row in stream.scores()}
        period = {"since": times[2_501]} | ({"until": times[3_251]} if 3_251 in times else {})
        removal = server.call("POST", "/v1/scores/remove", {"source": source, **period})
        assert removal["removed"] == 750
        threshold = oracle_threshold([row["score"] for row in stream.scores()])
        assert served(stream.get())[:5] == ["certified", None, threshold, n, []], source
        assert firing(stream) == {}


def test_an_import_of_one_repeated_score_warns_and_states_no_promise(server, source, tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("score\n" + "0.25\n" * 200)
    done = server.cli("import", path, "--source", source)
    assert done.returncode == 0, done.stderr
    assert "Flag scores above" not in done.stdout
    assert "constant_scores" in done.stdout
