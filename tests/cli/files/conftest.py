import pytest

from guardcal.cli.files.options import Layout
from guardcal.cli.files.scores import read_scores
from guardcal.domain.errors import InvalidInputError


@pytest.fixture
def read(tmp_path):
    def read(content, **flags):
        path = tmp_path / "scores"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_scores(path, Layout(**flags))

    return read


@pytest.fixture
def refusal(read):
    def refusal(content, **flags):
        with pytest.raises(InvalidInputError) as caught:
            read(content, **flags)
        return str(caught.value)

    return refusal
