import json
from contextlib import closing

import pytest

from guardcal.domain.errors import GuardcalError
from guardcal.storage import attack_suites
from guardcal.storage.db.database import Database
from tests.fleet.test_rules import epochs
from tests.support.problems import refused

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
        assert attack_suites.scores_of(connection, source).tolist() == scores
        server.call("DELETE", ATTACKS, detector=source)
        assert attack_suites.scores_of(connection, source).tolist() == []
    assert epochs(server, source) == {f"{source}:a": 3, f"{source}:b": 0}
    for method in ("GET", "DELETE"):
        refused(server.http.request(method, ATTACKS, params={"detector": source}), 404)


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
