import itertools
import os
import uuid
from contextlib import ExitStack, closing, nullcontext

import numpy as np
import pytest

from guardcal.storage.db.database import Database
from guardcal.storage.db.migrate import migrate
from tests.support.external import External
from tests.support.postgres import Postgres
from tests.support.server import Server

_names = itertools.count()


def pytest_collection_modifyitems(items):
    """Run slow files first, so that no worker is left with one when the others have finished.

    A file is taken for slow if a test has its own time limit, or else starts its own server.
    """
    longest = {item.path for item in items if item.get_closest_marker("timeout")}
    long = {item.path for item in items if "start_server" in item.fixturenames}
    items.sort(key=lambda item: (item.path not in longest, item.path not in long))


@pytest.fixture(scope="session")
def postgres():
    with Postgres(fsync=False, max_connections=200) as running:
        yield running


@pytest.fixture(scope="session")
def external():
    """The server in GUARDCAL_TEST_DATABASE_URL, or None."""
    url = os.environ.get("GUARDCAL_TEST_DATABASE_URL")
    with External(url) if url else nullcontext() as given:
        yield given


@pytest.fixture(scope="session")
def new_database(request, external, tmp_path_factory):
    """Gives the URL of an empty "sqlite" or "postgres" database."""

    def new(engine):
        if engine == "postgres":
            return (external or request.getfixturevalue("postgres")).new_database()
        return f"sqlite:///{tmp_path_factory.mktemp('sqlite') / 'guardcal.db'}"

    return new


@pytest.fixture(params=["sqlite", "postgres"])
def engine(request):
    return request.param


@pytest.fixture
def database_url(new_database, engine):
    return new_database(engine)


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        migrate(opened)
        yield opened


@pytest.fixture(scope="session")
def shared_server(new_database):
    """Gives a long-lived server for an engine and settings, since starting one takes seconds."""
    running = {}
    with ExitStack() as stack:

        def get(engine, **settings):
            key = (engine, *sorted(settings.items()))
            if key not in running:
                running[key] = stack.enter_context(Server(new_database(engine), **settings))
            return running[key]

        yield get


@pytest.fixture
def server(shared_server, engine):
    """Shared, on each database in turn. Keep to sources of your own, such as `source`."""
    return shared_server(engine)


@pytest.fixture
def keyed_server(shared_server, engine):
    """The same, with keys on."""
    return shared_server(engine, admin_key="admin-key-for-tests")


@pytest.fixture
def start_server():
    """Starts servers of the test's own: see `Server` for the arguments."""
    with ExitStack() as stack:
        yield lambda *arguments, **settings: stack.enter_context(Server(*arguments, **settings))


@pytest.fixture
def source():
    return f"s{next(_names)}-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def stream(server, source):
    return server.stream(source)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
