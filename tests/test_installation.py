"""The package as users install it: outside the checkout, with only its own dependencies."""

import sys
import tomllib

import pytest

from tests.support.needs import ROOT, missing, program
from tests.support.processes import run


@pytest.fixture
def install(tmp_path):
    """Installs into a new environment, and gives its `guardcal`."""
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    programs = tmp_path / "venv/bin"

    def pip_install(package, versions):
        pip = (sys.executable, "-m", "pip", "--python", programs / "python")
        run(*pip, "install", "--no-compile", "-c", versions, package)
        return programs / "guardcal"

    return pip_install


def check_demo(server):
    served = server.call("GET", "/v1/thresholds")["thresholds"]
    assert {"certified", "warming_up"} <= {record["status"] for record in served}
    for page in ("/", f"/streams/{served[0]['source']}", "/docs", "/metrics", "/v1/report"):
        assert server.http.get(page).status_code == 200


@pytest.mark.timeout(480)
def test_the_demo_runs_from_git_on_the_locked_versions(install, start_server, new_database):
    if not (ROOT / ".git").exists():
        missing("a git checkout")
    guardcal = install(f"git+{ROOT.as_uri()}", ROOT / "requirements.lock")
    check_demo(start_server(new_database("sqlite"), "--demo", program=guardcal))


@pytest.mark.timeout(480)
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="some floors have no wheels after 3.12")
def test_the_wheel_works_on_the_oldest_versions_that_it_allows(
    install, start_server, new_database, tmp_path
):
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    floors = (need.replace("[binary]", "").replace(">=", "==") for need in needs)
    (tmp_path / "floors").write_text("\n".join(floors))
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    guardcal = install(next(tmp_path.glob("*.whl")), tmp_path / "floors")
    server = start_server(new_database("postgres"), "--demo", program=guardcal)
    check_demo(server)

    post = (program("curl"), "--http2", "-H", "Content-Type: application/json", "-d")
    assert '"accepted":1' in run(*post, '{"scores": [1]}', f"{server.url}/v1/sources/a/scores")
    assert server.http.post("/v1/sources/a/scores", json={"scores": [True]}).status_code == 422
    (tmp_path / "fleet.yaml").write_text("rules: [{policy: {budget: 5e-2}}]")
    assert server.cli("apply", tmp_path / "fleet.yaml").returncode == 0
    assert server.call("GET", "/v1/sources/a/policy")["budget"] == 0.05
    forgot = server.cli("threshold")
    assert (forgot.returncode, "Missing argument" in forgot.stderr) == (2, True)
    assert "Traceback" not in server.log
