import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from tests.client.scenarios.guardrail import Guardrail, forward
from tests.support.needs import ROOT, program

HERE = Path(__file__).parent


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture(scope="session")
def node_project(tmp_path_factory):
    """A fresh project that has installed what `npm pack` made. `../package` is what was packed."""
    root, npm = tmp_path_factory.mktemp("node"), program("npm")
    package, project = root / "package", root / "project"
    unwanted = shutil.ignore_patterns("node_modules", "dist")
    shutil.copytree(ROOT / "clients/typescript", package, ignore=unwanted)
    project.mkdir()
    (project / "package.json").write_text("{}")
    quiet = ("--no-audit", "--no-fund", "--no-update-notifier")
    subprocess.run([npm, "ci", "--prefer-offline", *quiet], cwd=package, check=True)
    subprocess.run([npm, "pack", "--pack-destination", root, *quiet], cwd=package, check=True)
    [tarball] = root.glob("*.tgz")
    subprocess.run([npm, "install", "--offline", tarball, *quiet], cwd=project, check=True)
    shutil.copy(HERE / "driver.mjs", project)
    return project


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
        command = [sys.executable, HERE / "driver.py"]
        if language == "typescript":
            command = [program("node"), request.getfixturevalue("node_project") / "driver.mjs"]
        options = {"url": proxy.url, "api_key": key, "timeout": 30, **options}
        return stack.enter_context(Guardrail(command, options))

    with ExitStack() as stack:
        yield started
