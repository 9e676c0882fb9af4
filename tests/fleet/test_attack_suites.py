import json
from contextlib import closing

import numpy as np
import pytest

from guardcal.domain.errors import GuardcalError
from guardcal.storage import attack_suites
from guardcal.storage.db.database import Database
from tests.fleet.test_rules import epochs
from tests.support.problems import refused
from tests.support.server import eventually

ATTACKS = "/v1/attacks"


def test_a_suite_is_kept_exactly_and_each_change_reaches_its_detectors_streams(server, source):
    server.stream(f"{source}:a", source).post([1])
    server.stream(f"{source}:b").post([1])
    scores = [0.1 + 0.2, -1e308, 5e-324]
    server.call("PUT", ATTACKS, {"scores": [1], "ids": ["x"]}, detector=source)
    receipt = server.call("PUT", ATTACKS, {"scores": scores}, detector=source)
    assert receipt == {"detector": source, "count": 3, "streams": 1}
    stored = server.call("GET", ATTACKS, detector=source)
    assert (stored["scores"], stored["ids"]) == (scores, None)
    with closing(Database(server.database_url)) as database, database.read() as connection:
        assert attack_suites.risks_of(connection, source, "above").tolist() == scores
        copies = [attack_suites.risks_of(connection, source, "below") for _ in range(2)]
        assert copies[0] is copies[1]
        server.call("DELETE", ATTACKS, detector=source)
        assert attack_suites.risks_of(connection, source, "above").tolist() == []
    assert epochs(server, source) == {f"{source}:a": 3, f"{source}:b": 0}
    for method in ("GET", "DELETE"):
        refused(server.http.request(method, ATTACKS, params={"detector": source}), 404)


@pytest.mark.parametrize("engine", ["sqlite"])
@pytest.mark.parametrize(("flag", "sign"), [("above", 1), ("below", -1)])
def test_a_suite_counts_until_a_stream_has_attacks_of_its_own(server, source, flag, sign):
    stream = server.stream(source, source)
    stream.set_policy(flag=flag)
    benign = np.random.default_rng(0).uniform(size=1_000)
    served = stream.post(sign * benign)["threshold"]

    def put(*risks):
        server.call("PUT", ATTACKS, {"scores": [sign * risk for risk in risks]}, detector=source)

    def caught(reply):
        return reply["recall"] and (reply["recall"]["count"], reply["recall"]["total"])

    put(0.1, 0.7, 2, 3)
    assert caught(stream.post([sign * 0.5])) == (2, 4)
    assert caught(stream.get(budget=0.5)) == (3, 4)
    assert caught(stream.get("/interval", threshold=sign * 2.5)) == (1, 4)
    stream.set_policy(min_recall=0.75)
    assert stream.get()["reason"] == "min_recall"
    stream.set_policy(min_recall=None)
    put(*[0.9] * 20)
    eventually(lambda: stream.get()["alerts"] == ["blind"])
    record = stream.post([served + sign], label="attack")
    assert caught(record) == caught(stream.get("/interval", threshold=served)) == (1, 1)


@pytest.mark.parametrize("engine", ["sqlite"])
@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"scores": []}, 422),
        ({"scores": ["0.5"]}, 422),
        ({"scores": [1, 2], "ids": ["a"]}, 422),
        ({"scores": [1, 2], "ids": ["a", "a"]}, 422),
        ({"scores": [1] * 100_001}, 413),
    ],
)
def test_a_bad_suite_leaves_the_old_one(server, source, body, status):
    server.call("PUT", ATTACKS, {"scores": [7]}, detector=source)
    refused(server.http.put(ATTACKS, params={"detector": source}, json=body), status)
    assert server.call("GET", ATTACKS, detector=source)["scores"] == [7]


@pytest.mark.parametrize("engine", ["sqlite"])
def test_the_command_takes_one_detectors_attacks_from_a_file(guardcal, source, tmp_path):
    rows = [f"{source},attack,a,0.9", f"{source},benign,b,0.1", "other,attack,a,0.5"]
    (file := tmp_path / "suite.csv").write_text("\n".join(["detector,label,id,score", *rows]))
    assert "a suite of 1 attack" in guardcal("attacks", "set", file, "--detector", source)
    shown = json.loads(guardcal("attacks", "show", "--detector", source, "--json"))
    assert (shown["scores"], shown["ids"]) == ([0.9], ["a"])
    with pytest.raises(GuardcalError, match="no attacks for detector 'default'"):
        guardcal("attacks", "set", file)
    guardcal("attacks", "delete", "--detector", source)
    with pytest.raises(GuardcalError, match="has no attack suite"):
        guardcal("attacks", "show", "--detector", source)


@pytest.mark.parametrize("engine", ["sqlite"])
def test_the_command_refuses_a_pattern_of_detectors(guardcal, server, source, tmp_path):
    (file := tmp_path / "suite.csv").write_text("score\n0.9\n")
    with pytest.raises(GuardcalError, match="not a pattern"):
        guardcal("attacks", "set", file, "--detector", f"{source}@*")
    refused(server.http.get(ATTACKS, params={"detector": f"{source}@*"}), 404)
