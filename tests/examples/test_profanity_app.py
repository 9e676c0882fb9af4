import sys

from scipy.stats import quantile_test

from tests.examples.programs import EXAMPLES, running, sentences
from tests.support.processes import free_port
from tests.support.server import Server, environment, eventually


def test_the_app_rides_out_a_killed_service_and_every_score_is_counted_once(new_database, tmp_path):
    texts, scores, port = iter(sentences() * 2), [], free_port()

    def chat(text=None):
        reply = http.post("/chat", json={"text": text or next(texts)})
        decision = reply.json()
        assert reply.status_code == (400 if decision["flagged"] else 200)
        assert decision["flagged"] == (decision["score"] > decision["threshold"])
        scores.append(decision["score"])
        return decision

    with Server(new_database("sqlite"), admin_key="admin-key-for-tests") as server:
        key = server.new_key(sources=["example-*"])["key"]
        env = environment(url=server.url, api_key=key) | {"CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-m", "uvicorn", "--app-dir", EXAMPLES, "profanity_app:app"]
        with running([*command, "--port", str(port)], env, port, "/stats") as (app, http):
            first = chat()
            assert (first["status"], first["threshold"]) == ("fallback", 0.5)
            for _ in range(160):
                chat()
            eventually(lambda: chat()["status"] == "certified", 30)

            # Scores are still being posted, so one may be stored with its reply never sent.
            server.kill()
            during = [chat() for _ in range(60)] + [chat("What a load of shit.")]
            last_good = during[-1]
            assert last_good["flagged"]
            assert last_good["threshold"] in scores
            assert {decision["status"] for decision in during} == {"certified"}
            assert {decision["threshold"] for decision in during[10:]} == {last_good["threshold"]}
            assert last_good["age_seconds"] > during[10]["age_seconds"]
            assert http.get("/stats").json()["queued"] >= len(during)
            assert len(list(tmp_path.glob("*.json"))) == 1

            server.start()
            eventually(lambda: http.get("/stats").json()["queued"] == 0, 30)
            assert http.get("/stats").json() == {"queued": 0, "sent": len(scores), "dropped": 0}
            chat()
            app.terminate()
            app.wait(30)

        [record] = server.call("GET", "/v1/thresholds")["thresholds"]
        stream = server.stream(record["source"], record["detector"])
        assert sorted(row["score"] for row in stream.scores()) == sorted(scores)
        oracle = quantile_test(scores, p=0.98, alternative="less").confidence_interval(0.95).high
        assert (record["n"], record["threshold"]) == (len(scores), oracle)
