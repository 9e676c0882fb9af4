import pytest
from typer.main import get_command
from typer.testing import CliRunner

from guardcal.cli.main import app


def commands(command, words=()):
    yield words
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, (*words, name))


@pytest.mark.parametrize("words", list(commands(get_command(app))), ids=" ".join)
def test_no_flag_is_shown_as_taking_a_value(words):
    shown = CliRunner().invoke(app, [*words, "--help"])
    assert (shown.exit_code, "--help" in shown.output) == (0, True)
    assert "<bool>" not in shown.output
