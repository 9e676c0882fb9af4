"""A process that holds a client in either language, and a proxy that misbehaves on request."""

import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from tests.support.needs import ROOT, program
from tests.support.server import environment

HERE = Path(__file__).parent
PYTHON_DRIVER = (sys.executable, HERE / "driver.py")


def install_packed_client(root):
    """A fresh project that has installed what `npm pack` made. `../package` is what was packed."""
    npm = program("npm")
    package, project = root / "package", root / "project"
    unwanted = shutil.ignore_patterns("node_modules", "dist")
    shutil.copytree(ROOT / "clients/typescript", package, ignore=unwanted)
    project.mkdir()
    (project / "package.json").write_text("{}")
    quiet = ("--loglevel=error", "--no-audit", "--no-fund", "--no-update-notifier")
    subprocess.run([npm, "ci", "--prefer-offline", *quiet], cwd=package, check=True)
    subprocess.run([npm, "pack", "--pack-destination", root, *quiet], cwd=package, check=True)
    [tarball] = root.glob("*.tgz")
    subprocess.run([npm, "install", "--offline", tarball, *quiet], cwd=project, check=True)
    shutil.copy(HERE / "driver.mjs", project)
    return project


def node_driver(project):
    return program("node"), project / "driver.mjs"


class Guardrail:
    """Its methods are the client's. Guards and panels come back as their `check`, for lists."""

    def __init__(self, command, options, **variables):
        self.process = subprocess.Popen(
            [*command, json.dumps(options)],
            env=environment() | variables,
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

    def spread(self, sources, scores):
        """Check the same scores for each of these sources, with no pause between them."""
        self.call("spread", sources, scores)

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
