"""A process that holds a client in either language, and a proxy that misbehaves on request."""

import json
import subprocess
from functools import partial
from types import SimpleNamespace

from tests.support.server import environment


class Guardrail:
    """Its methods are the client's. Guards and panels come back as their `check`, for lists."""

    def __init__(self, command, options):
        self.process = subprocess.Popen(
            [*command, json.dumps(options)],
            env=environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.flush = lambda seconds=60: self.call("flush", seconds)
        self.close = lambda seconds=60: self.call("close", seconds)
        self.stats, self.warnings = partial(self.call, "stats"), partial(self.call, "warnings")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()

    def call(self, *words):
        print(json.dumps(words), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        if "error" in reply:
            raise ValueError(reply["error"])
        return reply["result"]

    def guard(self, source, **options):
        return partial(self._check, self.call("guard", source, options))

    def panel(self, source, name, **options):
        return partial(self._check, self.call("panel", source, name, options))

    def end(self):
        """Let the program run out, without closing its client. Gives its exit status."""
        self.process.stdin.close()
        return self.process.wait(60)

    def _check(self, which, *scores, **details):
        return [SimpleNamespace(**found) for found in self.call("check", which, scores, details)]


def forward(server, handler, *, answer=True):
    """Pass a stand-in's request on to a real server."""
    names = ("Authorization", "Content-Type", "Idempotency-Key", "If-None-Match")
    headers = {name: handler.headers[name] for name in names if name in handler.headers}
    reply = server.http.request(
        handler.command, handler.path, content=handler.seen.body, headers=headers
    )
    if answer:
        etag = {"ETag": reply.headers["ETag"]} if "ETag" in reply.headers else {}
        handler.answer(reply.status_code, reply.content, **etag)
    else:
        handler.close_connection = True
