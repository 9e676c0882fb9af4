"""Work that is done on the event loop itself, such as parsing."""

import asyncio
import json
import time

import pytest

from guardcal.domain.access import Caller
from guardcal.web import loop_shares
from guardcal.web.loop_shares import LoopShares
from tests.support.neighbours import answered, head
from tests.support.server import eventually


def test_bodies_that_are_slow_to_refuse_do_not_all_come_before_anothers_post(quiet, noisy):
    body = json.dumps({"scores": [*[{"score": 1}] * 10_000, "not a number"]}).encode()
    posts = [noisy.begin("POST", f"{noisy.path}/scores", body) for _ in range(24)]
    eventually(lambda: answered(posts))
    quiet.post([0.5]).raise_for_status()
    assert len(answered(posts)) < len(posts)
    assert {head(post)[0] for post in posts} == {422}


@pytest.fixture
def serve(monkeypatch):
    """Gives a function that serves a request of the named key."""
    monkeypatch.setattr(loop_shares, "holder_of", lambda scope: Caller(scope["key"]))
    shares = LoopShares(lambda scope, *_: scope["work"]())
    return lambda key, work: shares({"type": "http", "path": "/", "key": key, "work": work}, 0, 0)


@pytest.mark.parametrize(("first", "expected"), [("busy", "bbbq"), ("quiet", "bqbb")])
def test_only_a_key_with_company_waits_out_what_it_has_used(serve, first, expected):
    order = []

    async def busy():
        order.append("b")
        until = time.thread_time() + 0.05
        while time.thread_time() < until:
            pass

    async def quiet():
        order.append("q")

    async def run():
        await serve(first, lambda: asyncio.sleep(0))
        await asyncio.gather(*(serve("busy", busy) for _ in range(3)), serve("quiet", quiet))

    asyncio.run(run())
    assert "".join(order) == expected


def test_cancellations_and_errors_pass_through(serve):
    async def timing_out():
        async with asyncio.timeout(0.01):
            await asyncio.Event().wait()

    async def run():
        await serve("one", lambda: asyncio.sleep(0))
        await serve("another", timing_out)

    with pytest.raises(TimeoutError):
        asyncio.run(run())
