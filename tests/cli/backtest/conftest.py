import json

import pytest


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture
def write(tmp_path):
    def write(rows):
        path = tmp_path / "log.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write
