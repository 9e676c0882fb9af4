import json
import time

import pytest

from guardcal.client import Stats
from tests.client.stand_in import StandIn
from tests.support.server import eventually


def served(**fields):
    record = {"source": "chat", "detector": "default", "threshold": 9, "flag": "above"}
    record |= {"status": "certified", "version": 2, **fields}
    return json.dumps(record).encode()


def raw(data):
    def fault(handler):
        handler.wfile.write(data)
        handler.close_connection = True

    return fault


def endless(chunk, pause):
    def fault(handler):
        handler.answer(200, Content_Length=10**12)
        while not handler.server.released.wait(pause):
            handler.wfile.write(chunk)

    return fault


def answer(*args, **headers):
    return lambda handler: handler.answer(*args, **headers)


FAULTS = {
    "a login page": answer(200, b"<html>Sign in</html>"),
    "nothing": answer(200, b""),
    "another API": answer(200, {"ok": True}),
    "a list": answer(200, [1]),
    "deep nesting": answer(200, b"[" * 100_000),
    "NaN": answer(200, served(threshold=float("nan"))),
    "a huge integer": answer(200, served(threshold=10**400)),
    "text for a number": answer(200, served(threshold="9")),
    "true for a number": answer(200, served(threshold=True)),
    "an unknown direction": answer(200, served(flag="outside")),
    "an odd Retry-After": answer(503, Retry_After="soon"),
    "an odd date": answer(503, Retry_After="Fri, 25 Dec 99999999999 17:00:00 GMT"),
    "not HTTP": raw(b"\x15\x03\x01\x1b[2J\r\n"),
    "a hang-up": raw(b""),
    "half an answer": raw(b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"accepted": 1}'),
    "silence": lambda handler: handler.server.released.wait(30),
    "a trickle": endless(b" ", 0.02),
    "a flood": endless(b" " * 2**20, 0),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_answer_changes_no_threshold_and_loses_no_score(
    stand_in, connect, warned, caplog, fault
):
    stand_in.serve(0.1)
    client = connect(stand_in.url, timeout=0.1 if fault in ("silence", "a trickle") else 10)
    guard = client.guard("chat", fallback=1)
    eventually(client.flush)
    caplog.clear()
    stand_in.fault = FAULTS[fault]
    assert not client.flush(10)
    assert guard.check(0.5).threshold == 0.1
    eventually(lambda: client.flush(0.02) or stand_in.seen("POST"))
    assert not client.flush(0.02)
    assert client.stats() == Stats(queued=1, sent=0, dropped=0)
    [warning] = warned()
    assert stand_in.url in warning
    assert warning.isprintable()

    stand_in.fault = None
    stand_in.serve(0.2)
    eventually(client.flush)
    assert stand_in.scores() == [0.5]
    assert guard.check(0.5).threshold == 0.2


def test_a_redirect_is_not_followed(stand_in, connect, warned):
    with StandIn() as elsewhere:
        stand_in.fault = answer(307, Location=elsewhere.start().url + "/v1/thresholds")
        client = connect(stand_in.url, api_key="secret")
        client.guard("chat", fallback=1).check(0)
        assert not client.flush()
        assert elsewhere.requests == []
    [warning] = warned()
    assert "Redirects are not followed" in warning


def test_each_outage_is_logged_once_and_so_is_its_end(stand_in, connect, warned, caplog):
    caplog.set_level("INFO", "guardcal.client")
    client = connect(stand_in.url)
    client.guard("chat", fallback=1)
    for outage in (1, 2):
        stand_in.fault = answer(502, {"detail": "line\nbreak"})
        assert not any(client.flush() for _ in range(3))
        stand_in.fault = None
        assert client.flush()
        assert len(warned()) == caplog.text.count("refreshed again") == outage
    assert "\n" not in warned()[0]


def test_a_flush_gives_up_long_before_a_hung_request_does(stand_in, connect):
    stand_in.hang()
    client = connect(stand_in.url, timeout=60)
    client.guard("chat", fallback=1).check(0)
    start = time.monotonic()
    assert not client.flush(0.05)
    assert time.monotonic() - start < 15
