import pytest

from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def own_postgres():
    """One that tests may stop, so long as they start it again."""
    with Postgres(fsync=False) as running:
        yield running
