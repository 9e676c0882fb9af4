"""What guardcal is measured against."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx
import psutil
import psycopg

from tests.support.needs import ROOT
from tests.support.processes import free_port
from tests.support.server import eventually

MLFLOW_OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


def with_driver(database_url):
    return database_url.replace("postgresql:", "postgresql+psycopg:")


def uvicorn(module, database_url=""):
    command = [sys.executable, "-m", "uvicorn", f"benchmarks.speed.{module}:app", "--no-access-log"]
    return _serving(command, {"DATABASE_URL": with_driver(database_url)}, ROOT)


@contextmanager
def mlflow(database_url):
    """With a worker for each core."""
    command = ["mlflow", "server", "--backend-store-uri", with_driver(database_url)]
    command += ["--workers", str(os.cpu_count())]
    with tempfile.TemporaryDirectory() as folder, _serving(command, MLFLOW_OFFLINE, folder) as url:
        yield url


@contextmanager
def _serving(command, environment, folder):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    process = subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port)],
        env=os.environ | environment,
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )

    def answers():
        assert process.poll() is None, f"{command} did not start"
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health").status_code

    try:
        eventually(answers, 180)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def raw_copy(database_url, size):
    """Scores a second, for the rows that guardcal has stored, into an empty twin of its table.

    They are already in Postgres's binary format, and go in a COPY and a commit for every `size`.
    """
    with psycopg.connect(database_url, autocommit=True) as connection:
        cursor = connection.cursor()
        query = "COPY (SELECT * FROM scores ORDER BY stream_id, seq LIMIT 500000) TO STDOUT BINARY"
        with cursor.copy(query) as copy:
            first, *rows, trailer = map(bytes, copy)
        header, rows = first[:19], [first[19:], *rows]
        starts = range(0, len(rows), size)
        documents = [b"".join([header, *rows[i : i + size], trailer]) for i in starts]
        cursor.execute("CREATE TABLE twin (LIKE scores INCLUDING ALL)")
        started = time.perf_counter()
        for document in documents:
            with cursor.copy("COPY twin FROM STDIN BINARY") as copy:
                copy.write(document)
        elapsed = time.perf_counter() - started
        cursor.execute("DROP TABLE twin")
    return len(rows) / elapsed


def bytes_per_score(database_url):
    query = "SELECT pg_total_relation_size('scores') / count(*)::float FROM scores"
    with psycopg.connect(database_url) as connection:
        return connection.execute(query).fetchone()[0]


def cpu_seconds(pid):
    """Of a process and its children, running or ended."""
    parent, total = psutil.Process(pid), 0.0
    for process in (parent, *parent.children()):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total
