"""`clients/python`, as users install it."""

import sys

import pytest

from tests.support.needs import ROOT, missing
from tests.support.processes import run

PROGRAM = """
import sys
from guardcal.client import Client
with Client(sys.argv[1]) as client:
    client.guard("chat", fallback=0.5).check(float(sys.argv[2]))
print(Client.__module__)
"""


@pytest.mark.timeout(300)
def test_it_installs_alone_from_a_wheel_and_from_git_and_lives_beside_the_service(
    stand_in, tmp_path
):
    def used():
        score = len(stand_in.scores())
        module = run(python, "-I", "-c", PROGRAM, stand_in.url, str(score))
        assert stand_in.scores()[score:] == [score]
        return module.split(".")[1]

    if not (ROOT / ".git").exists():
        missing("a git checkout")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    pip = (sys.executable, "-m", "pip", "--python", python)
    build = (sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path)
    run(*build, ROOT / "clients/python")  # An sdist, and a wheel from that.
    run(*build, "--wheel", ROOT)
    [alone], [whole] = tmp_path.glob("guardcal_client-*.whl"), tmp_path.glob("guardcal-*.whl")

    run(*pip, "install", "--no-index", alone)
    assert run(*pip, "check") == "No broken requirements found.\n"
    assert used() == "_client_alone"
    run(*pip, "install", "--no-deps", "--no-compile", whole)
    run(*pip, "uninstall", "--yes", "guardcal-client")
    assert used() == "client"
    run(*pip, "install", f"git+{ROOT.as_uri()}#subdirectory=clients/python")
    assert used() == "client"
    run(*pip, "uninstall", "--yes", "guardcal")
    assert run(*pip, "check") == "No broken requirements found.\n"
    assert used() == "_client_alone"
