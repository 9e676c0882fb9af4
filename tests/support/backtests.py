"""Writing logs, and running `guardcal backtest` on them in the test's own process."""

import json
from datetime import timedelta

import numpy as np
from typer.testing import CliRunner

from guardcal.cli.main import app
from tests.support.simulate import START


def timed(scores, start=START, **more):
    return [
        {"score": score, "observed_at": (start + timedelta(seconds=i)).isoformat(), **more}
        for i, score in enumerate(np.asarray(scores).tolist())
    ]


def run(*arguments):
    return CliRunner().invoke(app, ["backtest", *map(str, arguments)], catch_exceptions=False)


def streams(*arguments):
    return json.loads(run(*arguments, "--json").stdout)["streams"]
