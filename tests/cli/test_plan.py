import json

import pytest
from typer.testing import CliRunner

from guardcal.cli.main import app
from guardcal.domain.errors import InvalidInputError


def run(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("command", "field", "value", "words"),
    [
        ("plan benign-samples --allowed 4", "n", 456, "percentile rule would allow 9 of 456"),
        ("plan benign-samples --n 97", "allowed", None, "at most 3.04%"),
        ("plan precision --rate 0.015 --half-width 0.005", "n", 2271, "2,271"),
        ("plan attack-samples --discordance 0.05 --difference 0.02", "n", 982, "± 1.4 points"),
        ("plan red-team --rate 0.05", "cases", 59, "at most 4.95%"),
        ("plan daily-budget --daily-requests 40000 --blocked-per-day 400", "budget", 0.01, "1%"),
        (
            "plan run-cost --requests 500 --tokens 600 --price-per-million 0.25 --runs-per-day 30",
            "per_month",
            67.5,
            "costs 0.075",
        ),
        ("compare 7 500 11 500", "verdict", "inconclusive", "does not show that they are equal"),
        ("rate 7 500", "rate", 0.014, "from 0.68% to 2.86%"),
        ("rate 7 500 --daily-requests 40000", "count", 7, "560 a day (272 to 1,145)"),
        ("rate 0 500", "low", 0, "at most 0.597%"),
        ("rate 0 97", "total", 97, "3.81% (two-sided, Wilson), or at most 3.04% (one-sided"),
    ],
)
def test_each_calculator_answers_in_words_and_in_json_with_no_server(command, field, value, words):
    assert json.loads(run(f"{command} --json"))[field] == value
    assert words in run(command)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("plan benign-samples --budget 2", "For 2%, write 0.02"),
        ("plan benign-samples --confidence 95", "For 95%, write 0.95"),
        ("plan precision --rate nan --half-width 0.1", "rate is nan"),
        ("plan precision --rate 0.1 --half-width 0", "half-width is 0"),
        ("rate 6 5", "at most the total"),
    ],
)
def test_a_bad_flag_is_named(command, cause):
    with pytest.raises(InvalidInputError, match=cause):
        run(command)
