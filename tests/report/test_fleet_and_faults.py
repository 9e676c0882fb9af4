"""The page, on what the service really records for rules, a loan and a stuck detector."""

from tests.support.incidents import traffic
from tests.support.server import eventually


def test_rules_a_loan_and_a_stuck_detector_are_told_in_words(start_server, database_url, tmp_path):
    server = start_server(database_url)
    for seed in range(25):
        server.stream(f"old:{seed}").post(traffic(400, seed=seed).tolist())
    new, stuck = server.stream("new"), server.stream("stuck")
    new.post([0.001])
    stuck.post(traffic(2_500).tolist())
    for _ in range(3):
        stuck.post([0.0] * 400)
    rules = [{"source": "new", "policy": {"borrow_from": "old:*"}}]
    server.call("PUT", "/v1/policy/rules", {"rules": rules})
    eventually(lambda: new.get("/threshold")["status"] == "borrowed")

    def page(source):
        server.cli("report", "--source", source, "--html", tmp_path / "page.html")
        return (tmp_path / "page.html").read_text()

    lent, faulty = page("new"), page("stuck")
    assert "The threshold came from other streams" in lent
    assert "Changed the rules" in lent
    assert "old:" not in lent
    assert "The detector repeated one value" in faulty
    assert "%) †" in faulty
    assert "Changed the rules" not in faulty
