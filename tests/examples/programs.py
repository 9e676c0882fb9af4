"""Running the examples as their users would."""

import importlib.util
import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import httpx

from tests.support.needs import ROOT
from tests.support.server import eventually

EXAMPLES = ROOT / "examples"


def sentences():
    spec = importlib.util.spec_from_file_location("send_traffic", EXAMPLES / "send_traffic.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.sentences()


def decisions(command, env, lines):
    """What an example that reads standard input prints for these lines."""
    output = subprocess.check_output(command, env=env, input="\n".join(lines), text=True)
    return [json.loads(line) for line in output.splitlines()]


@contextmanager
def running(command, env, port, probe, status=200):
    """A web server's process, and a client for it, once `probe` answers with `status`."""
    http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60)

    def is_up():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return http.get(probe).status_code == status

    with http, subprocess.Popen(command, env=env, start_new_session=True) as process:
        try:
            eventually(is_up, 150)
            yield process, http
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
