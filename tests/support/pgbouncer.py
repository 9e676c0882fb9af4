"""PgBouncer in transaction mode, in front of a throwaway Postgres."""

import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

from tests.support.needs import free_port, program
from tests.support.postgres import AS_USER, scratch_folder
from tests.support.server import eventually

# With fewer connections than its clients have, handed out in turn, no session state survives.
_CONFIG = """
[databases]
* = host=127.0.0.1 port={postgres_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = transaction
default_pool_size = 6
server_round_robin = 1
"""


@contextmanager
def pooled(postgres, url):
    """Gives the URL of the same database, through PgBouncer."""
    command, folder, port = [program("pgbouncer"), "-q", "config"], scratch_folder(), free_port()
    (folder / "users").write_text('"guardcal" ""\n')
    (folder / "config").write_text(_CONFIG.format(postgres_port=postgres.port, port=port))
    with subprocess.Popen(command, cwd=folder, **AS_USER) as process:
        try:
            eventually(lambda: _listening(port))
            yield url.replace(f":{postgres.port}/", f":{port}/")
        finally:
            process.kill()
            shutil.rmtree(folder)


def _listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
