import pytest
from typer.testing import CliRunner

from guardcal.cli.main import app
from tests.support.simulate import benign


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture
def guardcal(server, monkeypatch):
    """Runs a command against the real server, and gives what it printed."""
    monkeypatch.setenv("GUARDCAL_URL", server.url)

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run


@pytest.fixture
def settled(stream, rng):
    stream.post(benign(rng, 3_000))
    return stream
