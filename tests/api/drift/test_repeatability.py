"""Results depend on the requests alone: not on the database, and not on a crash between them."""

import numpy as np

from tests.support.simulate import benign
from tests.support.stories import FLOOD


def conversations(rng, n, shift):
    """Interleaved groups whose scores resemble each other, so that the grouping matters."""
    member = rng.integers(n // 10, size=n)
    scores = benign(rng, n // 10, shift)[member] * rng.lognormal(0, 0.7, n)
    names = [f"é{name}" for name in rng.integers(10**9, size=n // 10)]
    return [{"score": s, "group": names[m]} for s, m in zip(scores.tolist(), member, strict=True)]


def results(stream, midway=lambda: None):
    rng, seen = np.random.default_rng(0), []
    for turn, shift in enumerate([0] * 5 + [1] * 7):
        if turn == 6:
            midway()
        seen.append(stream.post(conversations(rng, 510, shift)))
    seen.append(stream.call("POST", "/baseline"))
    seen.append(stream.post(benign(rng, 1_000, FLOOD), group="flood"))
    stream.server.call("POST", "/v1/scores/remove", {"source": stream.source, "group": "flood"})
    seen += stream.get("/history")["thresholds"]
    return {
        "records": [{**record, "computed_at": None} for record in seen],
        "drift": {**stream.get("/drift"), "changed_at": None},
        "alerts": [(a["kind"], a["state"], a["severity"]) for a in stream.alerts()],
        "order": [row["score"] for row in stream.scores()],
    }


def test_results_do_not_depend_on_the_database_or_the_process(
    shared_server, start_server, new_database, source
):
    expected = results(shared_server("sqlite").stream(source))
    assert "median_drift" in expected["records"][11]["alerts"]
    assert results(shared_server("postgres").stream(source)) == expected

    server = start_server(new_database("sqlite"))
    assert results(server.stream(source), lambda: (server.kill(), server.start())) == expected
