"""The package as users install it: outside the checkout, with only its own dependencies."""

import subprocess
import sys

import pytest

from tests.support.needs import ROOT, missing


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.timeout(480)
def test_the_demo_runs_from_a_wheel_and_from_git(start_server, new_database, tmp_path):
    if not (ROOT / ".git").exists():
        missing("a git checkout")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    pip = (sys.executable, "-m", "pip", "--python", programs / "python")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    for package in (next(tmp_path.glob("*.whl")), f"git+{ROOT.as_uri()}"):
        run(*pip, "install", "--no-compile", "-c", ROOT / "requirements.lock", package)
        server = start_server(new_database("sqlite"), "--demo", program=programs / "guardcal")
        served = server.call("GET", "/v1/thresholds")["thresholds"]
        assert {"certified", "warming_up"} <= {record["status"] for record in served}
        for page in ("/", f"/streams/{served[0]['source']}", "/docs"):
            assert server.http.get(page).status_code == 200
        server.stop()
        run(*pip, "uninstall", "--yes", "guardcal")
