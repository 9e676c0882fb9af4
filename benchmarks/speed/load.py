"""Load on a loopback server. All of it stops by itself."""

import http.client
import json
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import count, takewhile

import numpy as np
import psycopg

from tests.support.server import eventually
from tests.support.simulate import benign

BATCH = 1_000
BODIES = 101
SOURCES = 8
WRITERS = 32

_REPORT = """
function done(run, latency)
  local e = run.errors
  print(run.requests / run.duration * 1e6, latency:percentile(99) / 1e3,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""
SINGLE_SCORES = f"""
wrk.headers["Content-Type"] = "application/json"
function request()
  local path = "/v1/sources/single" .. math.random({SOURCES}) .. "/scores"
  return wrk.format("POST", path, nil, '{{"scores":[' .. math.random() .. ']}}')
end
"""
PAUSING = "function delay() return 5 end"


def wrk(url, key, seconds, script="", connections=32):
    """Requests a second, and their p99 in milliseconds."""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as file:
        print(script + _REPORT, file=file, flush=True)
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout", "60"]
        command += ["-s", file.name, "-H", f"Authorization: Bearer {key}", url]
        *figures, errors = map(float, subprocess.check_output(command).split()[-3:])
    assert not errors, f"{errors:.0f} requests to {url} failed"
    return figures


def post_all(url, key, requests):
    """Send an iterator's (path, body) pairs from several connections, and give their number."""
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def write(_):
        connection, sent = http.client.HTTPConnection(url.removeprefix("http://"), timeout=120), 0
        for path, body in requests:
            connection.request("POST", path, body, headers)
            reply = connection.getresponse()
            answer = reply.read()
            assert reply.status == 200, answer
            assert b'"status"' not in answer, f"a batch was refused: {answer[:1_000]}"
            sent += 1
        connection.close()
        return sent

    with ThreadPoolExecutor(WRITERS) as pool:
        return sum(pool.map(write, range(WRITERS)))


def during(seconds, request):
    """Requests for so long. Unlike a generator, this iterator can be shared by threads."""
    deadline = time.monotonic() + seconds
    return map(request, takewhile(lambda _: time.monotonic() < deadline, count()))


def calibrated(database_url):
    """Wait until the monitors have seen every stored score."""
    behind = "SELECT 1 FROM streams JOIN stream_state ON stream_id = id WHERE cursor < last_seq"
    with psycopg.connect(database_url, autocommit=True) as connection:
        eventually(lambda: not connection.execute(behind).fetchone(), 600)


@cache
def batch_of_scores(number):
    return benign(np.random.default_rng(number), BATCH).tolist()


@cache
def plain_body(number):
    return json.dumps({"scores": batch_of_scores(number)}).encode()


@cache
def detailed_body(number):
    """Each id holds an @, for the sender to make it unique."""
    scores = [
        {"score": s, "id": f"@-{i:04}", "group": f"user-{number}-{i // 8}", "tags": {"lang": "en"}}
        for i, s in enumerate(batch_of_scores(number))
    ]
    return json.dumps({"scores": scores}).encode()
