import pytest

from tests.support.oracle import oracle_threshold
from tests.support.problems import refused
from tests.support.simulate import benign
from tests.support.stories import FLOOD


def remove(stream, **criteria):
    body = {"source": stream.source, "detector": stream.detector, **criteria}
    return stream.server.call("POST", "/v1/scores/remove", body)["removed"]


def left(stream):
    return sorted(row["score"] for row in stream.scores())


def served(stream):
    return {key: stream.get()[key] for key in ("status", "threshold", "n", "alerts")}


@pytest.fixture
def five(stream):
    """Scores 1 to 5, each at that second, with that id, and in group "odd" or "even"."""
    stream.post(
        {
            "score": n,
            "id": str(n),
            "group": "odd" if n % 2 else "even",
            "observed_at": f"2026-01-01T00:00:0{n}Z",
        }
        for n in range(1, 6)
    )
    return stream


@pytest.mark.parametrize(
    ("criteria", "kept"),
    [
        ({"ids": ["1", "4", "4", "nobody"]}, [2, 3, 5]),
        ({"group": "odd"}, [2, 4]),
        ({"since": "2026-01-01T00:00:04Z"}, [1, 2, 3]),
        ({"until": "2026-01-01T02:00:02+02:00"}, [2, 3, 4, 5]),
        ({"group": "odd", "since": "2026-01-01T00:00:01.000001Z", "ids": ["1", "3"]}, [1, 2, 4, 5]),
        ({"group": "%"}, [1, 2, 3, 4, 5]),
    ],
)
def test_a_score_goes_if_it_meets_every_condition(five, criteria, kept):
    assert remove(five, **criteria, dry_run=True) == 5 - len(kept)
    assert left(five) == [1, 2, 3, 4, 5]
    assert remove(five, **criteria) == 5 - len(kept)
    assert left(five) == kept
    assert remove(five, **criteria) == 0


@pytest.mark.parametrize(
    ("criteria", "cause"),
    [
        ({}, "at least one of"),
        ({"ids": []}, "ids"),
        ({"group": ""}, "group"),
        ({"since": "2026-01-01T00:00:00"}, "offset"),
        ({"since": "2026-01-02T00:00:00Z", "until": "2026-01-01T00:00:00Z"}, "before until"),
        ({"group": "odd", "dryrun": True}, "dryrun"),
    ],
)
def test_a_doubtful_removal_removes_nothing(five, criteria, cause):
    reply = five.server.http.post("/v1/scores/remove", json={"source": five.source, **criteria})
    assert cause in refused(reply)
    assert len(left(five)) == 5


def test_a_person_is_erased_from_as_many_streams_as_are_named(server, source):
    names = [
        (source, "a"),
        (source, "b"),
        (source, "c"),
        (f"{source}-2", "a"),
        (f"{source}-3", "b"),
    ]
    streams = [server.stream(*name) for name in names]
    for stream in streams:
        stream.post([0.1, {"score": 0.2, "group": source}])
    for scope, expected in [
        ({"source": source, "detector": "c"}, [2, 2, 1, 2, 2]),
        ({"detector": "a"}, [1, 2, 1, 1, 2]),
        ({"source": source}, [1, 1, 1, 1, 2]),
        ({}, [1, 1, 1, 1, 1]),
    ]:
        server.call("POST", "/v1/scores/remove", {"group": source, **scope})
        assert [stream.get()["n"] for stream in streams] == expected


@pytest.mark.parametrize(("on_drift", "shift"), [("follow", FLOOD), ("tighten", 3), ("follow", -9)])
def test_removing_a_flood_undoes_all_that_it_did(settled, rng, on_drift, shift):
    settled.set_policy(on_drift=on_drift)
    before, report = served(settled), settled.get("/drift")
    flooded = settled.post_in(500, benign(rng, 1_000, shift))
    assert flooded["n"] < 1_000
    history = settled.get("/history")["thresholds"]

    assert remove(settled, since=settled.get("/drift")["changed_at"]) == 1_000
    assert served(settled) == before
    assert settled.get("/drift") == report
    assert {alert["state"] for alert in settled.alerts()} == {"resolved"}
    assert settled.get("/history")["thresholds"][1:] == history
    assert settled.post(benign(rng, 500))["n"] == 3_500


def test_the_scores_on_both_sides_of_a_flood_make_one_window_again(stream, rng):
    stream.set_policy(window_size=2_000)
    normal = benign(rng, 3_500)
    stream.post_in(500, normal[:3_000])
    stream.post(benign(rng, 2_500, FLOOD), group="attacker")
    stream.post(normal[3_000:])
    assert remove(stream, group="attacker") == 2_500
    expected = oracle_threshold(normal[-2_000:])
    assert served(stream) == {
        "status": "certified",
        "threshold": expected,
        "n": 2_000,
        "alerts": [],
    }


def test_a_baseline_is_rebuilt_without_the_scores_that_were_removed(stream, rng):
    stream.post(benign(rng, 2_000, FLOOD), group="bad feed")
    assert "median_drift" in stream.post(benign(rng, 1_000))["alerts"]
    remove(stream, group="bad feed")
    report = stream.get("/drift")
    assert (report["status"], stream.get()["n"]) == ("stable", 1_000)
    assert report["median"]["baseline"]["high"] < 0.01


def test_erasing_a_bystander_leaves_real_drift_as_it_was(settled, rng):
    settled.post([0.001], group="bystander")
    before = settled.post_in(500, benign(rng, 1_000, 2))
    remove(settled, group="bystander")
    record = settled.get()
    assert record["alerts"] == before["alerts"]
    assert abs(record["n"] - before["n"]) <= 25
    assert {alert["state"] for alert in settled.alerts()} == {"firing"}


def test_a_removal_that_leaves_too_few_scores_holds_the_threshold(stream):
    old = stream.post({"score": n, "id": str(n)} for n in range(149))["threshold"]
    remove(stream, ids=["3"])
    record = stream.get()
    assert (record["reason"], record["threshold"]) == ("too_few_scores", old)
    assert stream.post([{"score": 3, "id": "3"}])["status"] == "certified"
