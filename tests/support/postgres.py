"""A throwaway Postgres, run from the installed binaries."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.support.needs import missing
from tests.support.processes import free_port

# Postgres refuses to run as root.
AS_USER = {"user": "nobody", "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def binaries():
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (on_path or debian):
        missing("Postgres (initdb on PATH, or Debian's postgresql package)")
    return Path(on_path or debian[-1]).resolve().parent


def scratch_folder():
    """One that the unprivileged user can write to."""
    folder = Path(tempfile.mkdtemp(prefix="guardcal-test-"))
    if AS_USER:
        shutil.chown(folder, AS_USER["user"])
    return folder


class Postgres:
    """Commits are durable unless `fsync=False`, which spares tests the disk."""

    def __init__(self, *, fsync=True, **options):
        self.bin, self.folder, self.port = binaries(), scratch_folder(), free_port()
        self.options = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": self.folder,
            "fsync": "on" if fsync else "off",
            # Not UTC, so that a time stored without its offset shows.
            "timezone": "America/Sao_Paulo",
            **options,
        }
        self._run(
            "initdb", "--no-sync", "-U", "guardcal", "-A", "trust", "-E", "UTF8", "--locale=C"
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def start(self):
        options = " ".join(f"-c {name}={value}" for name, value in self.options.items())
        self._run("pg_ctl", "start", "--wait", "-l", self.folder / "log", "-o", options)

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "--wait", "-m", mode)

    @property
    def pid(self):
        return int((self.folder / "data" / "postmaster.pid").read_text().split()[0])

    @contextmanager
    def frozen(self):
        """Connections stay open, and nothing answers on them."""
        parent = psutil.Process(self.pid)
        parent.suspend()
        everyone = [*parent.children(), parent]
        try:
            _signal(everyone, signal.SIGSTOP)
            yield
        finally:
            _signal(everyone, signal.SIGCONT)

    def url(self, name="postgres"):
        return f"postgresql://guardcal@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *arguments):
        command = [self.bin / program, "-D", self.folder / "data", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **AS_USER)
        assert done.returncode == 0, done.stdout + done.stderr


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
