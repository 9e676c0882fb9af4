import pytest
from typer.testing import CliRunner

from guardcal.cli.main import app


@pytest.fixture
def server(keyed_server):
    """Rules and panels are the whole service's, so each test starts with none."""
    for panel in keyed_server.call("GET", "/v1/panels")["panels"]:
        keyed_server.call("DELETE", f"/v1/panels/{panel['name']}")
    yield keyed_server
    keyed_server.call("PUT", "/v1/policy/rules", {"rules": []})


@pytest.fixture
def put_rules(server):
    return lambda *rules, **query: server.call("PUT", "/v1/policy/rules", {"rules": rules}, **query)


@pytest.fixture
def guardcal(server, monkeypatch):
    """Runs a command against the real server, and gives what it printed."""
    monkeypatch.setenv("GUARDCAL_URL", server.url)
    monkeypatch.setenv("GUARDCAL_API_KEY", server.settings["admin_key"])

    def run(*arguments, exit_code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.stdout

    return run
