"""Databases as a release left them, with the replies that it gave from them."""

import lzma
import subprocess
from pathlib import Path

from tests.support.external import schema_of
from tests.support.needs import ROOT
from tests.support.postgres import binaries

FOLDER = ROOT / "tests/storage/released"
_CENTURY = 36_500 * 86_400
SETTINGS = {
    "admin_key": "admin-key-for-tests",
    "public_url": "http://127.0.0.1:8000",
    # So that nothing expires, however long ago the release was.
    "drift_resolve_seconds": _CENTURY,
    "keep_scores_seconds": _CENTURY,
    "keep_history_seconds": _CENTURY,
    "keep_totals_seconds": _CENTURY,
    "keep_idempotency_keys_seconds": _CENTURY,
    "keep_deliveries_seconds": _CENTURY,
}


def save(database_url, path):
    """SQLite's own file, or what pg_dump writes."""
    if database_url.startswith("sqlite"):
        content = _file(database_url).read_bytes()
    else:
        content = subprocess.check_output([binaries() / "pg_dump", "--no-owner", database_url])
    path.write_bytes(lzma.compress(content))


def restore(path, database_url):
    content = lzma.decompress(path.read_bytes())
    if database_url.startswith("sqlite"):
        _file(database_url).write_bytes(content)
    else:
        content = content.replace(b"public.", f"{schema_of(database_url)}.".encode())
        command = [binaries() / "psql", "--no-psqlrc", "-v", "ON_ERROR_STOP=1", database_url]
        subprocess.run(command, input=content, check=True, stdout=subprocess.DEVNULL)


def window_runs(stream):
    """The seqs of the scores behind the threshold, as [first, last] of each unbroken run."""
    runs = []
    for score in stream.scores(window=True):
        if runs and runs[-1][1] + 1 == score["seq"]:
            runs[-1][1] += 1
        else:
            runs.append([score["seq"], score["seq"]])
    return runs


def _file(database_url):
    return Path(database_url.removeprefix("sqlite:///"))
