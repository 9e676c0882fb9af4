"""Starting one of several workers."""

import multiprocessing
import os
import signal
import threading
import time
from contextlib import closing

from starlette.types import ASGIApp

from guardcal.runtime.settings import load_settings
from guardcal.storage.db.database import Database
from guardcal.web import app


def create_app() -> ASGIApp:
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    _wait_for_database()
    return app.create_app()


def _leave_with_parent() -> None:
    """An orphan would keep the port, and the server could not be started again."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _wait_for_database() -> None:
    """If a worker fails to start, uvicorn stops the rest, which may be serving from memory."""
    # Uvicorn's own handler only sets a flag, which nothing looks at until this returns.
    handler = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with closing(Database(load_settings().database_url.get_secret_value())) as database:
        while not database.check():
            time.sleep(1)
    signal.signal(signal.SIGTERM, handler)
