import pytest

from tests.support.neighbours import MIB, Tenant

LIMITS = {"max_slow_reads": 12, "max_pending_scores": 1_000, "max_pending_bytes": 4 * MIB}


@pytest.fixture
def server(shared_server):
    return shared_server("postgres", admin_key="admin-key-for-tests", **LIMITS)


@pytest.fixture
def open_server(shared_server):
    """With keys off, and the default limits."""
    return shared_server("postgres")


@pytest.fixture
def quiet(server, source):
    with Tenant(server, f"quiet-{source}") as tenant:
        yield tenant


@pytest.fixture
def noisy(server, source):
    with Tenant(server, f"noisy-{source}") as tenant:
        yield tenant
