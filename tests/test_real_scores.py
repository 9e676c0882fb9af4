"""The main job, as a user does it, on real detectors' scores."""

from tests.support.needs import shared_data
from tests.support.oracle import oracle_threshold


def test_two_languages_get_their_own_thresholds_which_survive_a_kill(start_server, new_database):
    server = start_server(new_database("postgres"))
    for language in ("en", "de"):
        done = server.cli("import", shared_data(f"profanity-{language}.csv"), "--source", language)
        assert done.returncode == 0, done.stderr
    streams = [server.stream("en"), server.stream("de")]
    records = [stream.get() for stream in streams]
    assert records[0]["threshold"] < records[1]["threshold"]
    server.kill()
    server.start()
    for stream, record in zip(streams, records, strict=True):
        assert stream.get() == record
        assert (record["status"], record["n"], record["alerts"]) == ("certified", 10_000, [])
        window = [item["score"] for item in stream.scores(window=True)]
        assert record["threshold"] == oracle_threshold(window)


def test_97_benign_scores_earn_only_a_weaker_promise(shared_server, source):
    server, names = shared_server("postgres"), ("--detector", "prompt-guard-2-86m")
    done = server.cli("import", shared_data("buried-injections.csv"), "--source", source, *names)
    assert done.returncode == 0, done.stderr
    record = server.stream(source, names[1]).get()
    assert (record["status"], record["n"], record["scores_needed"]) == ("warming_up", 97, 52)
    assert "at most 3.04%" in " ".join(server.cli("threshold", source, *names).stdout.split())
