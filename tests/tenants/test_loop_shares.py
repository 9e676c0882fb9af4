"""Work that is done on the event loop itself, such as parsing."""

import asyncio
import json
from types import SimpleNamespace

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
    monkeypatch.setattr(loop_shares, "caller_or_stranger", lambda scope: Caller(scope["key"]))
    shares = LoopShares(lambda scope, *_: scope["work"]())
    return lambda key, work: shares({"type": "http", "path": "/", "key": key, "work": work}, 0, 0)


@pytest.mark.parametrize(("others", "expected"), [(0, "bbb"), (1, "bq.b.b")])
def test_only_a_key_with_company_waits_out_what_it_has_used(serve, monkeypatch, others, expected):
    order, sleep, now = [], asyncio.sleep, [0.0]
    clocks = SimpleNamespace(monotonic=lambda: now[0])
    monkeypatch.setattr(loop_shares, "time", clocks)

    async def waiting(seconds):
        await sleep(0)
        order.append("." if seconds else "")
        now[0] += seconds

    monkeypatch.setattr(asyncio, "sleep", waiting)

    async def busy():
        order.append("b")
        now[0] += 0.05

    async def quiet():
        order.append("q")

    async def run():
        requests = [("busy", busy)] * 3 + [("quiet", quiet)] * others
        await asyncio.gather(*(serve(*request) for request in requests))

    asyncio.run(run())
    assert "".join(order) == expected


def test_cancellations_and_errors_pass_through(serve):
    async def timing_out():
        async with asyncio.timeout(0.01):
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(serve("any", timing_out))
