import json

from guardcal.client import Stats, _outbox


def posted(stand_in):
    return [json.loads(batch.body) for batch in stand_in.batches.values()]


def as_released(handler):
    if b"applied_threshold" in handler.seen.body:
        return handler.answer(422, {"detail": "applied_threshold: is not a known field."})
    return handler.behave()


def test_each_score_goes_with_the_threshold_that_it_was_compared_with(stand_in, connect):
    client = connect(stand_in.url)
    guard, compared = client.guard("chat", fallback=0.5), {}
    for version, threshold in enumerate((0.7, 0.9, 0.9), 1):
        for score in range(10 * version, 10 * version + 5):
            compared[score] = guard.check(score).threshold
        stand_in.serve(threshold, version=version)
        assert client.flush()
    sent = {score: b["applied_threshold"] for b in posted(stand_in) for score in b["scores"]}
    assert sent == compared
    assert set(sent.values()) == {0.5, 0.7, 0.9}


def test_guards_that_take_turns_still_post_in_whole_batches(down, connect):
    client = connect(down.url)
    guards = [client.guard("chat", fallback=fallback) for fallback in (None, 0.0)]
    for score in range(600):
        guards[score % 2].check(score)
    down.start()
    assert client.flush()
    assert posted(down) == [
        {"scores": list(range(0, 600, 2)), "applied_threshold": None},
        {"scores": list(range(1, 600, 2)), "applied_threshold": 0.0},
    ]


def test_a_released_service_gets_every_score_once_with_its_details(stand_in, connect, warned):
    stand_in.fault = as_released
    client = connect(stand_in.url)
    guard = client.guard("chat", fallback=0.5)
    for score in range(3):
        guard.check(score, group="u")
        assert client.flush()
    assert stand_in.items() == [{"score": score, "group": "u"} for score in range(3)]
    assert client.stats() == Stats(queued=0, sent=3, dropped=0)
    refused, accepted, *later = stand_in.seen("POST")
    assert refused.headers["Idempotency-Key"] == accepted.headers["Idempotency-Key"]
    assert {request.status for request in later} == {200}
    assert warned() == []


def test_an_upgraded_service_is_told_the_threshold_again(stand_in, connect, monkeypatch):
    monkeypatch.setattr(_outbox, "ASK_AGAIN_SECONDS", 0)
    client = connect(stand_in.url)
    guard = client.guard("chat", fallback=0.5)
    for score, stand_in.fault in enumerate((as_released, None)):
        guard.check(score)
        assert client.flush()
    assert posted(stand_in) == [{"scores": [0]}, {"scores": [1], "applied_threshold": 0.5}]
