"""The promises of the Python and the TypeScript client, each against a real server."""

import hashlib
import itertools
import json
import random
import signal
import subprocess
import time

import pytest

from tests.client.stand_in import StandIn
from tests.client.test_bad_answers import FAULTS
from tests.support.needs import program
from tests.support.server import eventually

SCORES = random.Random(0).sample(range(1, 501), 500)
"""At the default budget and confidence, they certify 496, or 5 from below."""


def stored(stream):
    return sorted(row["score"] for row in stream.scores())


def counts(sent, queued=0, dropped=0):
    return {"queued": queued, "sent": sent, "dropped": dropped}


def test_guards_go_from_their_fallbacks_to_thresholds_that_cover_every_score(
    start, keyed_server, proxy, source
):
    odd = "org/é model@v2&x=+#"
    keyed_server.stream(source, "low").set_policy(flag="below", mode="shadow")
    client = start()
    high = client.guard(source, detector=odd, fallback=1000)
    low = client.guard(source, detector="low", fallback=None, flag="below")
    [first] = high(SCORES[0])
    assert (first.status, first.threshold, first.version) == ("fallback", 1000, None)
    high(*SCORES[1:])
    low(*SCORES)
    assert client.flush()
    assert stored(keyed_server.stream(source, odd)) == sorted(SCORES)
    assert [(d.flagged, d.threshold, d.status, d.enforced) for d in high(496, 497) + low(5, 4)] == [
        (False, 496, "certified", True),
        (True, 496, "certified", True),
        (False, 5, "certified", False),
        (True, 5, "certified", False),
    ]
    assert client.flush()
    posts = b"".join(request.body for request in proxy.seen("POST"))
    assert all(b'"applied_threshold":%b' % cut in posts for cut in (b"1000", b"null", b"496"))
    assert client.flush()
    assert proxy.requests[-1].status == 304
    assert (client.stats(), client.warnings()) == (counts(1004), [])


def test_scores_go_out_and_a_threshold_comes_in_unasked(start, keyed_server, source):
    guard = start(refresh_seconds=0.05).guard(source, fallback=None)
    guard(*SCORES)
    assert eventually(lambda: guard(0)[0].threshold, 30) == 496


def test_a_policy_that_points_the_other_way_never_inverts_a_guard(start, keyed_server, source):
    keyed_server.stream(source).post(SCORES)
    client = start()
    guard = client.guard(source, fallback=2, flag="below", sample_rate=0)
    assert client.flush()
    assert [(d.flagged, d.status) for d in guard(1, 999)] == [
        (True, "fallback"),
        (False, "fallback"),
    ]
    [warning] = client.warnings()
    assert "stays on its fallback" in warning
    assert client.stats() == counts(0)


def test_no_bad_answer_blocks_a_check_changes_a_threshold_or_loses_a_score(
    start, keyed_server, proxy, source
):
    keyed_server.stream(source).post(SCORES)
    client = start(timeout=0.2)
    guard = client.guard(source, fallback=1)
    eventually(client.flush, 60)
    for fault in FAULTS.values():
        proxy.fault = fault
        proxy.requests.clear()
        assert guard(0)[0].threshold == 496
        eventually(lambda: client.flush(0.02) or (proxy.seen("POST") and proxy.seen("GET")))
    [last] = guard(0)
    assert (last.threshold, last.status, last.age_seconds > 0.2) == (496, "certified", True)
    assert client.stats() == counts(0, queued=len(FAULTS) + 1)
    assert all(warning.isprintable() for warning in client.warnings())
    proxy.fault = proxy.relay
    eventually(client.flush, 60)
    assert stored(keyed_server.stream(source)) == [0] * (len(FAULTS) + 1) + sorted(SCORES)


@pytest.mark.parametrize("sources", [1, 3])
def test_a_lost_reply_and_a_429_count_nothing_twice(start, keyed_server, proxy, source, sources):
    faults = iter(
        [
            lambda handler: proxy.relay(handler, answer=False),
            lambda handler: handler.answer(429, Retry_After=1),
        ]
    )
    proxy.fault = lambda h: (next(faults, proxy.relay) if h.command == "POST" else proxy.relay)(h)
    client = start()
    names = [f"{source}-{i}" for i in range(sources)]
    for name in names:
        client.guard(name, fallback=None)(*SCORES * 3)
    assert client.flush()
    _, busy, after, *_ = proxy.seen("POST")
    assert after.at - busy.at >= 0.99
    assert [stored(keyed_server.stream(name)) for name in names] == [sorted(SCORES * 3)] * sources
    assert client.stats() == counts(1500 * sources)


def test_many_sources_go_in_a_few_requests(start, keyed_server, proxy, source):
    proxy.fault = lambda handler: time.sleep(0.02) or proxy.relay(handler)
    client, started = start(), time.monotonic()
    client.spread([f"{source}-{i}" for i in range(120)], [1, 2])
    client.close()
    assert len(proxy.seen("POST")) <= 1 + time.monotonic() - started
    assert len(proxy.seen("GET")) <= 5 + time.monotonic() - started
    assert client.stats() == counts(240)
    assert stored(keyed_server.stream(f"{source}-119")) == [1, 2]


def test_a_thousand_sources_are_all_sent_at_close_to_a_mock_that_answers_in_20_ms(start, proxy):
    proxy.fault = lambda handler: time.sleep(0.02) or handler.behave()
    client = start()
    client.spread([f"s{i}" for i in range(1000)], [1, 2])
    client.close()
    assert client.stats() == counts(2000)
    assert (len(proxy.batches) >= 1000, proxy.scores("s999")) == (True, [1, 2])
    assert len(proxy.seen("POST")) <= 5


def test_a_small_body_limit_and_a_released_service_lose_no_score_or_group(
    start, keyed_server, proxy, source
):
    def as_released(handler):
        if handler.seen.path == "/v1/scores":
            return handler.answer(404)
        if b"applied_threshold" in handler.seen.body:
            return handler.answer(422, {"detail": "applied_threshold: is not a known field."})
        return proxy.relay(handler)

    proxy.fault, proxy.max_body = as_released, 5000
    client, names = start(), [f"{source}-{i}" for i in range(3)]
    for name in names:
        client.guard(name, fallback=None)(*SCORES, group="u")
    assert client.flush()
    for stream in map(keyed_server.stream, names):
        assert sorted((row["score"], row["group"]) for row in stream.scores()) == sorted(
            zip(SCORES, itertools.repeat("u"))
        )


def test_a_source_outside_the_key_waits_and_a_full_queue_drops_only_its_oldest(
    start, keyed_server, source
):
    client = start(max_queue=100)
    client.guard(source, fallback=None)(1, 2, 3)
    client.guard("someone-else", fallback=None)(*SCORES)
    assert not client.flush()
    assert stored(keyed_server.stream(source)) == [1, 2, 3]
    assert client.stats() == counts(3, queued=97, dropped=403)
    full, refused = sorted(client.warnings())
    assert "queue is full" in full
    assert "someone-else" in refused


def test_odd_ids_groups_and_tags_are_stored_alike(start, keyed_server, source):
    def digest(text):
        return "sha256:" + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()

    kept = {"user-7": "user-7", "😀" * 200: "😀" * 200, "a\nb": "a\nb", 0: "0", "": None}
    kept |= {text: digest(text) for text in ("x" * 201, "a\0b", "😀\ud800", "😀\ud801")}
    client = start()
    guard = client.guard(source, fallback=None)
    for score, text in enumerate(kept):
        guard(score, id=text, group=text, tags={"text": text, "none": None})
    assert client.flush()
    rows = sorted(keyed_server.stream(source).scores(), key=lambda row: row["score"])
    found = [(row["id"], row["group"], (row["tags"] or {}).get("text")) for row in rows]
    assert found == [(text, text, text) for text in kept.values()]


def test_bad_input_is_refused_by_name(start, source):
    client = start()
    bad = [{"source": "a/b"}, {"detector": "a\0"}, {"fallback": "1"}, {"flag": "over"}]
    for option in [*bad, {"enforced": "no"}, {"falback": 1}]:
        with pytest.raises(ValueError, match=next(iter(option))):
            client.guard(**{"source": source, "fallback": 0.5, **option})
    guard = client.guard(source, fallback=0.5)
    for score in (None, "0.5", True, [0.5]):
        with pytest.raises(ValueError, match="score must be a number"):
            guard(score)
    assert client.stats() == counts(0)


def test_a_program_that_just_ends_posts_its_scores_and_a_hung_service_cannot_keep_it(
    start, keyed_server, proxy, source
):
    for options in ({}, {"timeout": 0.2}):
        client = start(**options)
        client.guard(source, fallback=None)(1, 2)
        assert client.end() == 0
        proxy.hang()
    assert stored(keyed_server.stream(source)) == [1, 2]


def test_a_process_that_flushes_may_be_frozen_between_requests_or_for_good(
    start, keyed_server, source
):
    client, stream = start(), keyed_server.stream(source)
    guard = client.guard(source, fallback=None)
    guard(*SCORES)
    assert client.flush()
    client.process.send_signal(signal.SIGSTOP)
    assert stream.get()["n"] == 500
    stream.call("PUT", "/pin", {"threshold": 7})
    client.process.send_signal(signal.SIGCONT)
    guard(0)
    assert client.flush()
    [last] = guard(0)
    assert (last.threshold, last.status) == (7, "pinned")
    assert client.flush()
    client.process.kill()
    assert stored(stream) == [0, 0, *sorted(SCORES)]


def test_after_a_restart_in_an_outage_either_client_has_what_the_other_cached(
    start, keyed_server, proxy, source, language, tmp_path
):
    stream = keyed_server.stream(source, 'é "😀"')
    stream.set_policy(mode="shadow", levels={"block": 0.01})
    stream.post(SCORES)
    options = {"detector": stream.detector, "fallback": 1}
    before = start("python" if language == "typescript" else "typescript", cache_dir=str(tmp_path))
    before.guard(source, **options)
    assert before.flush()
    before.close()
    proxy.hang()
    [cached] = start(cache_dir=str(tmp_path)).guard(source, **options)(501)
    assert (cached.threshold, cached.status, cached.level) == (496, "certified", "block")
    assert (cached.enforced, 0 < cached.age_seconds < 600) == (False, True)

    [file] = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-5])
    after = start(cache_dir=str(tmp_path))
    assert after.guard(source, **options)(501)[0].status == "fallback"
    assert file.name in after.warnings()[0]


def test_https_sends_nothing_until_the_certificate_is_trusted(start, tmp_path, monkeypatch):
    def threshold():
        client = start(url=secure.url)
        guard = client.guard("chat", fallback=0.5)
        client.flush()
        return guard(0)[0].threshold, client.warnings()

    with StandIn() as secure:
        certificate = secure.use_tls(tmp_path)
        secure.start().serve(0.25)
        untrusted, [warning] = threshold()
        assert (untrusted, secure.requests, "certificate" in warning) == (0.5, [], True)
        for variable in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"):
            monkeypatch.setenv(variable, str(certificate))
        assert threshold() == (0.25, [])


def test_in_node_scores_that_an_outage_held_up_carry_their_time(node_project, down):
    """The Python client's own tests cover it, since each must move its own clock."""
    script = """
        const { Client } = require("guardcal-client");
        const logger = { warn() { throw new Error("A broken logger changes nothing."); } };
        const client = new Client({ url: process.argv[1], logger });
        client.guard("chat", { fallback: null }).check(1);
        client.flush(0.1).then(() => {
          const now = performance.now.bind(performance);
          performance.now = () => now() + 60_000;
          console.log("queued");
          return client.flush(60);
        });
    """
    command = [program("node"), "-e", script, down.url]
    with subprocess.Popen(command, cwd=node_project, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        down.start()
    [item] = down.items()
    assert "observed_at" in item


def test_the_packed_client_has_no_dependency_and_its_types_catch_mistakes(node_project):
    installed = json.loads((node_project / "package-lock.json").read_text())["packages"]
    assert list(installed) == ["", "node_modules/guardcal-client"]
    (node_project / "app.mts").write_text("""
        import { Client, type Decision } from "guardcal-client";
        const client = new Client({ url: "http://127.0.0.1:8000" });
        const decision: Decision = client.guard("chat", { fallback: 0.5 }).check(1, { group: 7 });
        const panel = client.panel("chat", "input", { fallback: { a: 0.5, b: null } });
        const by: ("a" | "b")[] = panel.check({ a: 1, b: 2 }).by;
        // @ts-expect-error A member is missing.
        panel.check({ a: 1 });
        // @ts-expect-error The fallback is required.
        client.guard("chat", {});
    """)
    tsc = node_project.parent / "package/node_modules/.bin/tsc"
    command = [tsc, "--strict", "--noEmit", "--module", "nodenext", "app.mts"]
    done = subprocess.run(command, cwd=node_project, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
