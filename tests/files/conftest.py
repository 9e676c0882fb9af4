from dataclasses import replace

import numpy as np
import pytest

from guardcal.domain.errors import InvalidInputError
from guardcal.files.options import Layout
from guardcal.files.scores import read_parts


@pytest.fixture
def read(tmp_path):
    def read(content, **flags):
        path = tmp_path / "scores"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        parts = list(read_parts(path, Layout(**flags)))
        arrays = {n: np.concatenate([getattr(p, n) for p in parts]) for n in ("score", "time")}
        return replace(parts[-1], **arrays, group=[cell for p in parts for cell in p.group])

    return read


@pytest.fixture
def by_detector(tmp_path):
    """Each detector's scores by id, or by line if there are no ids."""

    def read(content, **flags):
        path = tmp_path / "scores"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        found = {}
        for part in read_parts(path, Layout(**flags)):
            for row, detector in enumerate(part.detector):
                found.setdefault(detector, {})[part.id[row] or part.line[row]] = part.score[row]
        return found

    return read


@pytest.fixture
def refusal(read):
    def refusal(content, **flags):
        with pytest.raises(InvalidInputError) as caught:
            read(content, **flags)
        return str(caught.value)

    return refusal
