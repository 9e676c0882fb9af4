"""Running other programs on loopback."""

import socket
import subprocess
from contextlib import contextmanager, suppress


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@contextmanager
def running(folder, *command):
    """A program that runs in this folder until the block ends."""
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield
        finally:
            process.kill()


def run(*command):
    """What it printed. It must succeed."""
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
