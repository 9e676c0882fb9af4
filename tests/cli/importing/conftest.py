import pytest
from typer.testing import CliRunner

from guardcal.cli.main import app


@pytest.fixture
def run_import(tmp_path):
    """Imports this text in the test's own process, and gives all that was printed."""

    def run(content, *flags):
        path = tmp_path / "scores.csv"
        path.write_bytes(content.encode())
        arguments = ["import", str(path), *map(str, flags)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).output

    return run
