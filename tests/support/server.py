"""A real `guardcal serve` process, and shorthand for talking to it."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np

from tests.support.processes import free_port

GUARDCAL = Path(sys.executable).with_name("guardcal")


def eventually(check, seconds=15):
    """The first truthy result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(0.05)
    return result


def environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GUARDCAL_")}
    return inherited | {f"GUARDCAL_{name.upper()}": str(v) for name, v in settings.items()}


class Server:
    """Keyword arguments are settings, without their prefix. `http` carries the admin key."""

    def __init__(self, database_url, *arguments, program=GUARDCAL, **settings):
        self.database_url, self.port = database_url, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [program, "serve", "--port", str(self.port), *arguments]
        self.settings, self.process = settings, None
        self.http = self.client(settings.get("admin_key"))
        self._log = tempfile.NamedTemporaryFile("a+", suffix=".log")  # noqa: SIM115

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.http.close()
        self._log.close()

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        # The server speaks plain HTTP, so loading certificates would only cost time.
        return httpx.Client(base_url=self.url, headers=headers, timeout=60, verify=False)

    def start(self, *, wait=True):
        self.process = subprocess.Popen(
            self.command,
            env=environment(database_url=self.database_url, **self.settings),
            cwd=tempfile.gettempdir(),
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        if wait:
            eventually(self.is_ready, 150)
        return self

    def is_ready(self):
        assert self.process.poll() is None, self.log
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").is_success

    def kill(self):
        """`kill -9`, workers included."""
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(40)

    @property
    def log(self):
        return Path(self._log.name).read_text()

    def cli(self, *arguments, key=None, **options):
        settings = {"url": self.url, "api_key": key or self.settings.get("admin_key", "")}
        command = [self.command[0], *map(str, arguments)]
        env = environment(**settings)
        return subprocess.run(command, env=env, capture_output=True, text=True, **options)

    def call(self, method, path, body=None, **query):
        """The decoded reply, which must be a success."""
        reply = self.http.request(method, path, json=body, params=query)
        assert reply.is_success, f"{reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def new_key(self, scopes=("read", "write"), sources=("*",), name="test"):
        return self.call("POST", "/v1/keys", {"name": name, "scopes": scopes, "sources": sources})

    def stream(self, source, detector="default"):
        return RemoteStream(self, source, detector)


class RemoteStream:
    def __init__(self, server, source, detector):
        self.server, self.source, self.detector = server, source, detector
        self.path = f"/v1/sources/{source}"

    def request(self, method, route, *, params=None, **options):
        """The raw reply."""
        params = {"detector": self.detector, **(params or {})}
        return self.server.http.request(method, self.path + route, params=params, **options)

    def call(self, method, route, body=None, **query):
        return self.server.call(method, self.path + route, body, detector=self.detector, **query)

    def get(self, route="/threshold", **query):
        return self.call("GET", route, **query)

    def post(self, scores, *, label="benign", **fields):
        """Post with wait=true, and give the threshold record. `fields` go on every score."""
        scores = scores.tolist() if isinstance(scores, np.ndarray) else list(scores)
        if fields:
            scores = [{"score": score, **fields} for score in scores]
        body = {"scores": scores, "label": label}
        return self.call("POST", "/scores", body, wait=True)["threshold"]

    def post_in(self, size, scores, **fields):
        """In requests of this size. Gives the last threshold record."""
        parts = range(0, len(scores), size)
        return [self.post(scores[start : start + size], **fields) for start in parts][-1]

    def set_policy(self, **changes):
        return self.call("PATCH", "/policy", changes)

    def scores(self, **query):
        return self.get("/scores", limit=100_000, **query)["scores"]

    def alerts(self, **query):
        names = {"source": self.source, "detector": self.detector}
        return self.server.call("GET", "/v1/alerts", **names, **query)["alerts"]
