import itertools
import json
from datetime import UTC, datetime, timedelta

import httpx
import numpy as np
import pytest
from scipy import stats

from guardcal.cli.importing import run, sending
from guardcal.domain.errors import GuardcalError
from tests.support.needs import shared_data

SCORES = np.sort(np.random.default_rng(0).random(500)).tolist()
COLUMN = "score\n" + "".join(f"{score!r}\n" for score in SCORES)


on_both_databases = pytest.mark.parametrize("engine", ["sqlite", "postgres"])


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture(autouse=True)
def service_url(server, monkeypatch):
    monkeypatch.setenv("GUARDCAL_URL", server.url)
    monkeypatch.setattr(sending, "PAUSES", (0, 0))


@pytest.fixture
def intercept(server, monkeypatch):
    """Puts `handle(number, request, forward)` between the command and the real service."""

    def install(handle):
        numbers = itertools.count()

        def transport(request):
            return handle(next(numbers), request, server.http.send)

        options = {"base_url": server.url, "transport": httpx.MockTransport(transport)}
        monkeypatch.setattr(run, "connect", lambda: httpx.Client(**options))

    return install


def stored(stream):
    return [row["score"] for row in stream.scores()]


def test_a_sorted_file_arrives_whole_and_shuffled_across_requests(run_import, stream):
    output = run_import(COLUMN, "--source", stream.source, "--batch-size", 50)
    assert sorted(stored(stream)) == SCORES
    assert abs(stats.spearmanr(stored(stream), SCORES).statistic) < 0.15
    assert stream.get()["threshold"] == SCORES[-5]
    assert stream.get()["statement"] in output


def test_a_file_with_times_arrives_oldest_first_so_that_nothing_is_backfill(run_import, stream):
    now = datetime.now(UTC)
    rows = "".join(f"{-age},{now - timedelta(hours=age)}\n" for age in range(60))
    run_import("score,time\n" + rows, "--source", stream.source, "--batch-size", 7)
    assert stored(stream) == list(range(-59, 1))
    assert not any(row["late"] for row in stream.scores())


def test_an_interrupted_import_is_finished_by_running_it_again(run_import, stream, intercept):
    def interrupt_after_commit(number, request, forward):
        reply = forward(request)
        if number == 2:
            raise KeyboardInterrupt
        return reply

    intercept(interrupt_after_commit)
    flags = ("--source", stream.source, "--batch-size", 100)
    assert "Stopped after 200 of 500" in run_import(COLUMN, *flags)
    resaved = COLUMN.replace(".", ",").replace("\n", "\r\n")
    assert "imported 200 benign scores; skipped 300" in run_import(resaved, *flags)
    assert sorted(stored(stream)) == SCORES


def test_an_overload_and_a_lost_reply_are_retried_and_count_once(run_import, stream, intercept):
    def unreliable(number, request, forward):
        if number == 0:
            return httpx.Response(503, json={"detail": "Busy."})
        reply = forward(request)
        if number == 2:
            raise httpx.ReadError("reset")
        return reply

    intercept(unreliable)
    output = run_import(COLUMN, "--source", stream.source, "--batch-size", 200)
    assert "imported 500 benign scores." in output
    assert sorted(stored(stream)) == SCORES


@on_both_databases
def test_a_second_run_adds_scores_only_when_asked_or_after_deletion(run_import, stream):
    flags = ("--source", stream.source)
    run_import(COLUMN, *flags)
    assert stream.get()["statement"] in run_import(COLUMN, *flags)
    with pytest.raises(GuardcalError, match="different body"):
        run_import(COLUMN, *flags, "--batch-size", 100)
    assert len(stored(stream)) == 500
    run_import(COLUMN, *flags, "--import-id", "again")
    assert len(stored(stream)) == 1000
    stream.call("DELETE", "")
    run_import(COLUMN, *flags)
    assert len(stored(stream)) == 500


def test_equal_batches_within_and_between_files_all_count(run_import, stream):
    for count in (30, 40):
        run_import("0.0\n" * count, "--source", stream.source, "--batch-size", 10)
    assert len(stored(stream)) == 70


def test_wide_rows_are_cut_into_smaller_requests(run_import, stream, intercept, monkeypatch):
    monkeypatch.setattr("guardcal.cli.importing.requests._MAX_BYTES", 5_000)
    sizes = []
    intercept(lambda _, request, forward: sizes.append(len(request.content)) or forward(request))
    rows = [{"score": i, "group": "語" * 200} for i in range(20)]
    run_import(json.dumps(rows), "--source", stream.source)
    assert max(sizes) <= 5_000
    assert len(stored(stream)) == 20


@on_both_databases
@pytest.mark.parametrize("format", ["csv", "json"])
def test_an_export_imports_again_whole(run_import, server, stream, format):
    texts = ["=cmd()", "'=x", " padded ", "-1", "007", 'a,"b"\r\nc', "Total", "é語"]
    items = [
        {"score": -score, "id": text, "group": text, "tags": {text: text}}
        for score, text in zip(SCORES, texts, strict=False)
    ]
    stream.post([*items, 1e-300, {"score": 0.9, "label": "attack"}])
    copy = server.stream(f"{stream.source}-copy")
    run_import(
        stream.request("GET", "/scores", params={"format": format}).text, "--source", copy.source
    )

    def contents(stream):
        rows = sorted(stream.scores(), key=lambda row: row["score"])
        return [row | {"seq": None} for row in rows]

    assert contents(copy) == contents(stream)


def test_one_detector_of_a_benchmark_becomes_one_stream(server, source):
    path, detector = shared_data("buried-injections.csv"), "prompt-guard-2-86m"
    flags = ("--source", source, "--detector", detector)
    done = server.cli("import", "-", *flags, input=path.read_text())
    assert "97 benign scores and 629 attack scores" in done.stdout, done.stderr
    assert "at most 3.04%" in done.stdout
    (record,) = server.call("GET", "/v1/thresholds", source=source)["thresholds"]
    assert (record["status"], record["n"], record["scores_needed"]) == ("warming_up", 97, 52)


def test_a_lesser_key_stores_all_or_nothing(run_import, keyed_server, source, monkeypatch):
    monkeypatch.setenv("GUARDCAL_URL", keyed_server.url)
    monkeypatch.setenv("GUARDCAL_API_KEY", keyed_server.new_key(["write"])["key"])
    content = "label,score\nbenign,0.1\nattack,0.9\n"
    with pytest.raises(GuardcalError, match="admin"):
        run_import(content, "--source", source)
    assert keyed_server.stream(source).request("GET", "/scores").status_code == 404
    assert "imported 1 benign score." in run_import(
        content, "--source", source, "--label", "benign"
    )


@pytest.mark.parametrize(("limit", "old"), [(None, 0), (3_600, 2), (30 * 86_400, 1)])
def test_scores_are_too_old_only_by_the_streams_own_policy(run_import, stream, source, limit, old):
    stream.set_policy(max_age_seconds=limit)
    times = (datetime.now(UTC) - timedelta(days=days) for days in (90, 1))
    content = "time,score\n" + "".join(f"{time.isoformat()},1\n" for time in times)
    output = run_import(content, "--source", source)
    assert ("Too old" in output) == bool(old)
    assert (f"this stream's max_age_seconds: {old} benign" in output) == bool(old)


def test_placeholder_scores_get_a_warning_and_no_promise(run_import, source):
    output = run_import(json.dumps([{"prediction": {"score": -1.0}}] * 200), "--source", source)
    assert "Every score is the same: -1." in output
    assert "at most" not in output


def test_a_yes_or_no_detector_keeps_its_promise(run_import, source):
    output = run_import("label,score\n" + "benign,0\n" * 200 + "attack,1\n", "--source", source)
    assert "at most" in output
    assert "placeholder" not in output


def test_each_score_column_becomes_a_stream(run_import, server, source):
    content = "hate,spam\n" + "".join(f"{score!r},{-score!r}\n" for score in SCORES)
    run_import(content, "--source", source, "--score-column", "hate", "--score-column", "spam")
    thresholds = [server.stream(source, name).get()["threshold"] for name in ("hate", "spam")]
    assert thresholds == [SCORES[-5], -SCORES[4]]
