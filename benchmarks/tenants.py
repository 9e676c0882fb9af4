"""How much one tenant's load slows another's posts, the operator's pins and recalibration.

Run from the repository's root: python -m benchmarks.tenants [PART ...] [--sqlite] [--keys-off]

Starts a service of its own on loopback. Each load is measured between two idle spells.
"""

import argparse
import json
import multiprocessing
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import numpy as np
import psutil

from guardcal.domain.access import ADMIN
from guardcal.domain.names import StreamName
from guardcal.domain.stream_limits import StreamLimits
from guardcal.runtime import clock
from guardcal.storage import streams
from guardcal.storage.db.database import Database
from tests.support.neighbours import MIB, answered, begin, stall_upload
from tests.support.postgres import Postgres
from tests.support.server import Server, eventually
from tests.support.tenants import ask

SECONDS = 6
OTHERS_STREAMS = 10_000
CACHE_BYTES = 8 * MIB
LARGE_WINDOWS, LARGE_WINDOW = 3, 200_000
"""Each takes over half of the cache."""

rng = np.random.default_rng(0)
ATTACKS = {"scores": rng.uniform(0.8, 1.2, 200).tolist(), "label": "attack"}


class Neighbours:
    """A quiet tenant with two streams, and a noisy one with 30,000 tagged scores."""

    def __init__(self, server):
        self.server, self.operator = server, server.settings.get("admin_key")
        self.quiet, self.noisy = (
            self.operator and server.new_key(["admin"], [f"{name}:*"], name)["key"]
            for name in ("quiet", "noisy")
        )
        for source in ("quiet:chat", "quiet:search"):
            self.post(self.quiet, source, rng.random(10_000).tolist(), wait=True)
        self.call(self.noisy, "PATCH", "/v1/sources/noisy:tagged/policy", {"window_size": 30_000})
        self.call(self.noisy, "POST", "/v1/sources/noisy:tagged/scores", ATTACKS)
        for part in range(10):
            tags = [{f"tag{t}": f"{n % 20:0100}" for t in range(8)} for n in range(3_000)]
            scores = [
                {"score": rng.random(), "id": f"{part}-{n}", "group": f"user-{n}", "tags": each}
                for n, each in enumerate(tags)
            ]
            self.post(self.noisy, "noisy:tagged", scores, wait=True)

    def call(self, key, method, path, body=None, **query):
        """Any refusal ends the run."""
        reply = ask(self.server, key, method, path, body, **query)
        assert reply.is_success, f"{reply.text}\n{self.server.log[-2_000:]}"
        return reply

    def post(self, key, source, scores, **query):
        return self.call(key, "POST", f"/v1/sources/{source}/scores", {"scores": scores}, **query)

    def timings(self, seconds):
        """Milliseconds for each of the quiet tenant's posts, and of the operator's pins."""
        pin = ("PUT", "/v1/sources/quiet:search/pin", {"threshold": 0.5})
        work = {
            "post": lambda: self.post(self.quiet, "quiet:chat", rng.random(10).tolist()),
            "post with wait": lambda: self.post(
                self.quiet, "quiet:chat", [rng.random()], wait=True
            ),
            "pin": lambda: self.call(self.operator, *pin),
        }
        times, end = {name: [] for name in work}, time.monotonic() + seconds
        while time.monotonic() < end:
            for name, do in work.items():
                times[name].append(milliseconds(do))
                time.sleep(0.01)
        return times

    def lags(self, count=10):
        """Milliseconds from a post until the background loop has taken it in."""
        behind = (
            "SELECT last_seq - cursor FROM streams JOIN stream_state ON id = stream_id "
            "WHERE source = 'quiet:chat'"
        )

        def wait():
            eventually(lambda: connection.exec_driver_sql(behind).scalar() == 0, 60)

        times = []
        with closing(Database(self.server.database_url)) as database, database.read() as connection:
            for _ in range(count):
                time.sleep(rng.uniform(0, 0.5))
                self.post(self.quiet, "quiet:chat", rng.random(200).tolist())
                times.append(milliseconds(wait))
        return {"recalibration lag": times}


def milliseconds(do):
    start = time.perf_counter()
    do()
    return 1000 * (time.perf_counter() - start)


def compare(title, load, measure):
    idle = measure()
    with load:
        loaded = measure()
    for name, after in measure().items():
        was, now = (np.percentile(times, [50, 95]) for times in (idle[name] + after, loaded[name]))
        print(
            f"{title}: {name}: median {now[0]:.1f} / {was[0]:.1f} ms = {now[0] / was[0]:.1f}x, "
            f"p95 {now[1]:.1f} / {was[1]:.1f} ms = {now[1] / was[1]:.1f}x, "
            f"of {len(loaded[name])}",
            flush=True,
        )


@contextmanager
def flood(server, key, requests):
    """Keeps these requests open, from another process. Each is sent again once it is answered."""

    def run():
        open_, statuses = {begin(server, key, *r, close=True): r for r in requests}, Counter()
        started.set()
        deadline = time.monotonic() + 120
        while not stop.wait(0.01) and time.monotonic() < deadline:
            for connection in answered(open_):
                if (part := connection.recv(4 * MIB)).startswith(b"HTTP/1.1 "):
                    statuses[int(part[9:12])] += 1
                elif not part:
                    connection.close()
                    request = open_.pop(connection)
                    open_[begin(server, key, *request, close=True)] = request
        print(f"  (the load's replies: {dict(statuses)})", flush=True)

    forking = multiprocessing.get_context("fork")
    started, stop = forking.Event(), forking.Event()
    process = forking.Process(target=run, daemon=True)
    process.start()
    try:
        assert started.wait(60)
        time.sleep(0.5)
        yield
    finally:
        stop.set()
        process.join()
    assert process.exitcode == 0
    time.sleep(1)


def under(pair, title, load):
    compare(title, load, lambda: pair.timings(SECONDS))


def reads(pair):
    request = ("GET", "/v1/sources/noisy:tagged/interval?by=tag0")
    under(pair, "100 interval reads", flood(pair.server, pair.noisy, [request] * 100))


def other_reads(pair):
    stream = "/v1/sources/noisy:tagged"
    paths = [f"{stream}/{route}" for route in ("groups", "drift", "review-sample", "scores")]
    paths += [f"{stream}/threshold?budget=0.02", "/v1/report", "/", "/streams/noisy:tagged"]
    requests = [("GET", path) for path in paths] * 12
    requests += [("POST", "/v1/audits/rules", b'{"sources": ["noisy:tagged"]}')] * 4
    under(pair, "100 other slow reads", flood(pair.server, pair.noisy, requests))


def posts_of(path, body, count):
    return [("POST", path, json.dumps(body).encode())] * count


def detailed(count):
    return [
        {"score": score, "group": f"user-{n}", "tags": {"language": "de"}}
        for n, score in enumerate(rng.random(count).tolist())
    ]


def large_posts(pair):
    body = {"scores": detailed(100_000)}
    requests = [posts_of(f"/v1/sources/noisy:bulk-{n}/scores", body, 1)[0] for n in range(4)]
    under(pair, "4 posts of 100,000", flood(pair.server, pair.noisy, requests))


def bad_posts(pair):
    body = {"scores": [*detailed(99_999), "the last is not a number"]}
    requests = posts_of("/v1/sources/noisy:bad/scores", body, 4)
    under(pair, "4 refused posts of 100,000", flood(pair.server, pair.noisy, requests))


def many_batches(pair):
    batches = [{"source": f"noisy:fleet-{n}", "scores": detailed(10)} for n in range(1_000)]
    pair.call(pair.noisy, "POST", "/v1/scores", {"batches": batches})
    requests = posts_of("/v1/scores", {"batches": batches}, 4)
    under(pair, "4 posts to 1,000 streams", flood(pair.server, pair.noisy, requests))


def small_posts(pair):
    for title, query in (("100 small posts", ""), ("100 posts with wait", "?wait=true")):
        paths = [f"/v1/sources/noisy:small-{n}/scores{query}" for n in range(10)]
        requests = [each for path in paths for each in posts_of(path, {"scores": [0.5, 0.6]}, 10)]
        under(pair, title, flood(pair.server, pair.noisy, requests))


def panel_posts(pair):
    members = [f"category-{number}" for number in range(32)]
    pair.call(pair.operator, "PUT", "/v1/panels/wide", {"detectors": dict.fromkeys(members, 1)})
    rows = rng.random((1_000, len(members))).tolist()
    body = {"requests": [{"scores": dict(zip(members, row, strict=True))} for row in rows]}
    requests = posts_of("/v1/sources/noisy:chat/panels/wide/scores?wait=true", body, 4)
    under(pair, "4 posts to a panel of 32", flood(pair.server, pair.noisy, requests))


def long_lists(pair):
    batches = [{"source": f"noisy:listed-{n}", "scores": [0.5]} for n in range(1_000)]
    pair.call(pair.noisy, "POST", "/v1/scores", {"batches": batches})
    listed = partial(pair.server.call, "GET", "/v1/thresholds", source="noisy:listed-*")
    eventually(lambda: time.sleep(1) or len(listed()["thresholds"]) == len(batches), 900)
    for path in ("/v1/sources", "/v1/thresholds"):
        requests = [("GET", path)] * 100
        under(pair, f"100 of {path}", flood(pair.server, pair.noisy, requests))


def changes(pair):
    stream = "/v1/sources/noisy:tagged"
    requests = [("PATCH", f"{stream}/policy", b'{"flag": "%b"}' % f) for f in (b"above", b"below")]
    requests += posts_of("/v1/scores/remove", {"group": "user-1", "dry_run": True}, 1)
    under(pair, "9 changes", flood(pair.server, pair.noisy, requests * 3))
    pair.call(pair.noisy, "PATCH", f"{stream}/policy", {"flag": "above"})


def uploads(pair):
    @contextmanager
    def stalled():
        with ExitStack() as stack:
            for _ in range(4):
                stack.enter_context(stall_upload(pair.server, pair.noisy, "noisy:tagged"))
            yield

    under(pair, "4 stalled uploads", stalled())


def windows(pair):
    sources = [f"noisy:large-{number}" for number in range(LARGE_WINDOWS)]
    for source in sources:
        pair.call(
            pair.noisy, "PATCH", f"/v1/sources/{source}/policy", {"window_size": LARGE_WINDOW}
        )
        for _ in range(LARGE_WINDOW // 100_000):
            pair.post(pair.noisy, source, rng.random(100_000).tolist(), wait=True)
    body = json.dumps({"scores": rng.random(50).tolist()}).encode()
    requests = [("POST", f"/v1/sources/{source}/scores", body) for source in sources]
    compare(
        "Windows past the cache",
        flood(pair.server, pair.noisy, requests),
        lambda: pair.timings(SECONDS / 2) | pair.lags(),
    )


def export(pair):
    request = ("GET", "/v1/sources/noisy:tagged/scores?limit=30000")
    process = psutil.Process(pair.server.process.pid)
    before = peak = process.memory_info().rss
    with pair.server.client(pair.noisy) as client, client.stream(*request) as reply:
        for _ in reply.raise_for_status().iter_bytes():
            peak = max(peak, process.memory_info().rss)
    size, grew = reply.num_bytes_downloaded / 1e6, (peak - before) / 1e6
    print(f"An export page of {size:.0f} MB: the process grew by {grew:.0f} MB")
    under(pair, "8 exports", flood(pair.server, pair.noisy, [request] * 8))


def listing(pair):
    process = psutil.Process(pair.server.process.pid)

    def cpu(path):
        with pair.server.client(pair.quiet) as client:
            known = {"If-None-Match": client.get(path).headers.get("etag", "none")}
            before = sum(process.cpu_times()[:2])
            statuses = {client.get(path, headers=known).status_code for _ in range(1_000)}
        assert statuses <= {200, 304}
        return sum(process.cpu_times()[:2]) - before

    alone = {path: cpu(path) for path in ("/v1/thresholds", "/v1/sources")}
    with closing(Database(pair.server.database_url)) as database, database.write() as connection:
        for first in range(0, OTHERS_STREAMS, 500):
            names = {StreamName(f"other:{n}"): ADMIN for n in range(first, first + 500)}
            streams.ensure_all(connection, names, clock.now(), StreamLimits(2**40))

    def listed():
        time.sleep(2)
        page = pair.server.call("GET", "/v1/thresholds", source="other:*", limit=OTHERS_STREAMS)
        return len(page["thresholds"]) == OTHERS_STREAMS

    eventually(listed, 900)
    time.sleep(2)
    for path, was in alone.items():
        now = cpu(path)
        print(f"{path} beside 10,000 streams: {now:.2f} / {was:.2f} ms of CPU = {now / was:.1f}x")


PARTS = {
    part.__name__: part
    for part in (
        *(export, reads, other_reads, uploads, changes, small_posts, bad_posts, windows),
        *(panel_posts, many_batches, long_lists, large_posts, listing),
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Of: {', '.join(PARTS)}. By default, all.")
    parser.add_argument("--sqlite", action="store_true")
    parser.add_argument("--keys-off", action="store_true")
    options = parser.parse_args()
    settings = {"window_cache_bytes": CACHE_BYTES, "max_streams": 20_000}
    settings |= {} if options.keys_off else {"admin_key": "benchmark"}
    with ExitStack() as stack:
        if options.sqlite:
            url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/guardcal.db"
        else:
            url = stack.enter_context(Postgres()).new_database()
        neighbours = Neighbours(stack.enter_context(Server(url, **settings)))
        for name in options.parts or PARTS:
            PARTS[name](neighbours)
