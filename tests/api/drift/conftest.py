import pytest

from tests.support.simulate import benign


@pytest.fixture
def settled(stream, rng):
    """A stream with a frozen baseline and a certified threshold."""
    stream.post_in(1_500, benign(rng, 3_000))
    return stream
