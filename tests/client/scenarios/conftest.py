from contextlib import ExitStack
from functools import partial

import pytest

from tests.client.scenarios.guardrail import (
    PYTHON_DRIVER,
    Guardrail,
    forward,
    install_packed_client,
    node_driver,
)


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture(scope="session")
def node_project(tmp_path_factory):
    return install_packed_client(tmp_path_factory.mktemp("node"))


@pytest.fixture(params=["python", "typescript"])
def language(request):
    return request.param


@pytest.fixture
def proxy(stand_in, keyed_server):
    """Passes all on to the real server, until a test sets its `fault`. `relay` does the same."""
    stand_in.fault = stand_in.relay = partial(forward, keyed_server)
    return stand_in


@pytest.fixture
def start(request, language, proxy, keyed_server, source):
    """Starts a guardrail behind the proxy, with a key for the sources that begin as `source`."""
    key = keyed_server.new_key(sources=[f"{source}*"])["key"]

    def started(language=language, **options):
        command = PYTHON_DRIVER
        if language == "typescript":
            command = node_driver(request.getfixturevalue("node_project"))
        options = {"url": proxy.url, "api_key": key, "timeout": 30, **options}
        return stack.enter_context(Guardrail(command, options))

    with ExitStack() as stack:
        yield started
