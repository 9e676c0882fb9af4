"""What tests need from outside the repository.

A missing program is a skip, and in CI a failure. Missing data is always a skip, since a clone has
no way to get it.
"""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs ../shared/data/{name}, which is not part of this repository")
    return path


def program(*names):
    """The path of the first of these programs that is installed."""
    search = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    found = next(filter(None, (shutil.which(name, path=search) for name in names)), None)
    return found or missing(f"{names[0]} on PATH")
