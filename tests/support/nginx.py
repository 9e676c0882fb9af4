"""nginx with its default settings, in front of a server."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.needs import program
from tests.support.processes import free_port, is_listening, running
from tests.support.server import eventually

# One process that keeps its files in the folder, so that it needs no privileges.
_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
  access_log access.log;
  client_body_temp_path body;
  proxy_temp_path proxy;
  fastcgi_temp_path fastcgi;
  uwsgi_temp_path uwsgi;
  scgi_temp_path scgi;
  server {{ listen 127.0.0.1:{port}; {directives} }}
}}
"""


@contextmanager
def nginx(directives):
    """Gives the URL of a `server` block with these directives, and the path of its access log."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config").write_text(_CONFIG.format(port=port, directives=directives))
        command = [program("nginx"), "-p", folder, "-e", "error.log", "-c", "config"]
        with running(folder, *command):
            eventually(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}", Path(folder, "access.log")
