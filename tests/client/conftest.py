import logging

import pytest

from guardcal.client import Client
from tests.client.stand_in import StandIn


@pytest.fixture(autouse=True)
def no_ambient_settings(monkeypatch):
    monkeypatch.delenv("GUARDCAL_URL", raising=False)
    monkeypatch.delenv("GUARDCAL_API_KEY", raising=False)


@pytest.fixture
def down():
    with StandIn() as server:
        yield server


@pytest.fixture
def stand_in(down):
    return down.start()


@pytest.fixture
def connect():
    clients = []

    def make(url, **options):
        clients.append(Client(url, **options))
        return clients[-1]

    yield make
    for client in clients:
        client.close(0)


@pytest.fixture
def warned(caplog):
    """A function that gives the client's warnings so far."""
    return lambda: [
        record.getMessage()
        for record in caplog.records
        if record.name == "guardcal.client" and record.levelno >= logging.WARNING
    ]
