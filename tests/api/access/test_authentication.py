"""Authentication by itself, in front of an app that answers 200 to everything."""

import asyncio

import httpx
import pytest
from starlette.responses import Response

from guardcal.runtime.service import Service
from guardcal.runtime.settings import load_settings
from guardcal.web.auth import Authentication


@pytest.fixture
def service_with(new_database):
    return lambda **given: Service(load_settings(database_url=new_database("sqlite"), **given))


def statuses(service, headers):
    """Of one request for each set of headers, all sent at once."""

    async def send():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(Authentication(Response(), service))
        ) as c:
            return await asyncio.gather(*(c.get("http://localhost/", headers=h) for h in headers))

    return [reply.status_code for reply in asyncio.run(send())]


def test_the_operator_can_name_more_hosts_with_or_without_a_port(service_with):
    service = service_with(
        public_url="https://public.example/guardcal", allowed_hosts="Guardcal, pasted.example:8000,"
    )
    hosts = ["public.example", "guardcal:8000", "pasted.example:8000", "site.example", "[::1"]
    assert statuses(service, [{"Host": host} for host in hosts]) == [200, 200, 200, 403, 403]


def test_a_crowd_with_a_revoked_key_shares_its_queries(service_with, monkeypatch):
    service, queries = service_with(admin_key="admin"), []
    monkeypatch.setattr(service.keyring, "refresh", lambda: queries.append(1))
    statuses(service, [{"Authorization": "Bearer gck_revoked"}] * 50)
    assert 1 <= len(queries) <= 2
