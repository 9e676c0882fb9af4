"""A clock that a test sets for some processes only, through libfaketime."""

import os
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from tests.support.needs import missing


class FakeClock:
    def __init__(self, folder, days=0):
        libraries = sorted(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
        self._library = libraries[0] if libraries else missing("Debian's libfaketime")
        self._file = folder / "faketime"
        self.set(days)

    def set(self, days):
        """From now on it is this far ahead."""
        new = self._file.with_suffix(".new")
        new.write_text(f"{days:+}d\n")
        new.chmod(0o644)
        new.replace(self._file)

    @contextmanager
    def given(self):
        """To the processes that start within the block. As on a real machine, uptime is unmoved."""
        variables = {
            "LD_PRELOAD": str(self._library),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }
        with patch.dict(os.environ, variables):
            yield
