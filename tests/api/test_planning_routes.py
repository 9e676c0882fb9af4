import pytest


@pytest.fixture
def anyone(shared_server):
    """No key, on a server that has keys on."""
    with shared_server("sqlite", admin_key="admin-key-for-tests").client() as client:
        yield client


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("plan/benign-samples", {"budget": 0.02, "confidence": 0.95, "n": 149, "allowed": 0}),
        ("plan/benign-samples?n=2000", {"allowed": 29}),
        ("plan/benign-samples?n=1000000000000&budget=1e-9", {"scores_needed": 0}),
        ("plan/precision?rate=0.015&half_width=0.005", {"rate": 0.015, "n": 2271}),
        ("plan/attack-samples?discordance=0.1&difference=0.02", {"n": 1963}),
        ("plan/red-team?rate=0.001", {"cases": 2995}),
        (
            "rate/compare?count_a=7&total_a=500&count_b=11&total_b=500",
            {"verdict": "inconclusive"},
        ),
    ],
)
def test_the_calculators_answer_without_a_key(anyone, path, expected):
    answer = anyone.get(f"/v1/{path}").json()
    assert {name: answer[name] for name in expected} == expected
    assert answer["statement"].endswith(".")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("plan/benign-samples?budget=nan", "budget"),
        ("plan/benign-samples?budget=1e-300", "budget"),
        ("plan/benign-samples?confidence=1", "confidence"),
        (f"plan/benign-samples?n={10**30}", "n:"),
        ("plan/benign-samples?n=500&allowed=4", "not both"),
        ("plan/benign-samples?budgit=0.01", "budgit"),
        ("plan/precision?rate=0.1", "half_width: is required"),
        ("plan/red-team", "rate, cases or both"),
        ("rate/compare?count_a=7&total_a=5&count_b=1&total_b=5", "at most the total"),
        ("rate/compare?count_a=0&total_a=0&count_b=1&total_b=5", "total_a"),
    ],
)
def test_a_bad_question_is_a_422_that_names_the_cause(anyone, path, cause):
    reply = anyone.get(f"/v1/{path}")
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]
