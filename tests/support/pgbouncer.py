"""PgBouncer in transaction mode, in front of one of the tests' databases."""

import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tests.support.external import schema_of
from tests.support.needs import program
from tests.support.postgres import AS_USER, scratch_folder
from tests.support.processes import free_port, is_listening
from tests.support.server import eventually

# With fewer connections than its clients have, handed out in turn, no session state survives.
_CONFIG = """
[databases]
* = {target}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users
admin_users = guardcal
pool_mode = transaction
default_pool_size = 6
server_round_robin = 1
"""


@contextmanager
def pooled(url):
    """Gives the URL of the same database, through PgBouncer."""
    command, folder, port = [program("pgbouncer"), "-q"], scratch_folder(), free_port()
    (folder / "users").write_text('"guardcal" ""\n')
    (folder / "config").write_text(_CONFIG.format(target=_target(url), port=port))
    with subprocess.Popen([*command, folder / "config"], cwd=folder, **AS_USER) as process:
        try:
            eventually(lambda: is_listening(port))
            yield f"postgresql://guardcal@127.0.0.1:{port}/{conninfo_to_dict(url)['dbname']}"
        finally:
            process.kill()
            shutil.rmtree(folder)


def switch(pooled_url, postgres):
    """Send the clients to another server, as for maintenance: none of them sees an error."""
    server, _, name = pooled_url.rpartition("/")
    with psycopg.connect(f"{server}/pgbouncer", autocommit=True) as console:
        settings = {key: value for key, value, *_ in console.execute("SHOW CONFIG")}
        config = Path(settings["conffile"])
        # A reload leaves alone a database that `*` has already matched.
        target = f"[databases]\n{name} = host=127.0.0.1 port={postgres.port}\n[pgbouncer]"
        config.write_text(re.sub(r"(?s)\[databases\].*\[pgbouncer\]", target, config.read_text()))
        for command in ("PAUSE", "RELOAD", "RESUME"):
            console.execute(command)


def _target(url):
    given = conninfo_to_dict(url)
    parts = [f"{key}={given[key]}" for key in ("host", "port", "user", "password") if key in given]
    if "options" in given:
        parts.append(f"connect_query='SET search_path = {schema_of(url)}'")
    return " ".join(parts)
