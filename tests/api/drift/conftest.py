import numpy as np
import pytest

from tests.support.simulate import benign


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def settled(stream, rng):
    """A stream with a frozen baseline and a certified threshold."""
    stream.post_in(1_500, benign(rng, 3_000))
    return stream
