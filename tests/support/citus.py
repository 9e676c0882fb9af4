"""A throwaway Citus cluster on loopback, where the installed Postgres has the extension."""

import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import psycopg

from tests.support.postgres import Postgres, _signal, binaries

OPTIONS = {
    "shared_preload_libraries": "citus",
    "citus.enable_statistics_collection": "off",
    "citus.node_conninfo": "sslmode=disable",
    "citus.local_hostname": "127.0.0.1",
    "citus.recover_2pc_interval": "5s",
    "ssl": "off",
    "wal_level": "logical",
    "max_connections": 200,
}


def is_installed():
    shared = subprocess.check_output([binaries() / "pg_config", "--sharedir"], text=True)
    return Path(shared.strip(), "extension", "citus.control").exists()


class Node(Postgres):
    def __init__(self, **options):
        super().__init__(**OPTIONS, **options)

    def run(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def processes(self):
        parent = psutil.Process(self.pid)
        return [*parent.children(), parent]

    def kill(self):
        """`kill -9`, all at once."""
        with self.frozen():
            everyone = self.processes()
            _signal(everyone, signal.SIGKILL)
        psutil.wait_procs(everyone, 30)


class Cluster(ExitStack):
    """A coordinator and its workers. Keyword arguments are for each `Postgres`."""

    def __init__(self, workers=2, **options):
        super().__init__()
        self._count, self._options, self.workers = workers, options, []

    def __enter__(self):
        with ExitStack() as failing:
            failing.push(self)
            self.coordinator = self._node()
            self.url, port = self.coordinator.url(), self.coordinator.port
            self.coordinator.run(f"SELECT citus_set_coordinator_host('127.0.0.1', {port})")
            for _ in range(self._count):
                self.add_worker()
            failing.pop_all()
        return self

    def add_worker(self):
        self.workers.append(worker := self._node())
        self.coordinator.run(f"SELECT citus_add_node('127.0.0.1', {worker.port})")
        return worker

    def _node(self):
        node = self.enter_context(Node(**self._options))
        node.run("CREATE EXTENSION citus")
        return node
