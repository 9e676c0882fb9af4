"""Batches that share a commit are stored as if each had been posted alone."""

from collections import defaultdict
from datetime import UTC, datetime

import numpy as np
import pytest
import sqlalchemy as sa

from guardcal.domain.batch import NO_TIME, Batch, Details, Receipt
from guardcal.domain.names import StreamName
from guardcal.domain.stream_limits import StreamLimits
from guardcal.domain.times import to_micros
from guardcal.storage.db.tables import scores, stream_state, streams
from guardcal.workflows.ingest import ingest

NOW = datetime(2026, 3, 1, tzinfo=UTC)
HOUR = 3_600_000_000
AWKWARD = ["plain", 'a"b', "a\\", '\\"', "{a,b}", "NULL", " é ", "'%s"]
NAMES = [StreamName("source", detector) for detector in AWKWARD]
SERVED = [(None, "above"), (0.3, "above"), (0.3, "below"), (0.6, "above")] * 2


def post(database, batches, repeating=()):
    return ingest(database, batches, lambda: NOW, StreamLimits(100), repeating=repeating)


def random_batch(rng, ids):
    count = rng.integers(1, 7)
    times = rng.choice([NO_TIME, *(to_micros(NOW) - n * HOUR // 2 for n in range(1, 9))], count)
    details = [
        Details(rng.choice([None, f"é{rng.integers(ids)}"]), f"g{i}", {"k": '"'} if i % 2 else None)
        for i in range(count)
    ]
    key = rng.choice([None, f"{rng.choice(AWKWARD[:6])}{rng.integers(8)}"])
    return Batch(
        stream=NAMES[rng.integers(len(NAMES))],
        score=rng.integers(0, 10, count) / 10,
        observed=times,
        attack=rng.random(count) < 0.2,
        details=details if rng.random() < 0.7 else None,
        digest=bytes([rng.integers(2)]) * 32 if key else rng.bytes(32),
        idempotency_key=key,
        applied=rng.choice([None, None, 0.25, 0.5]),
    )


class OneAtATime:
    """The rules for one stream, a score at a time."""

    def __init__(self, threshold, flag):
        self.threshold, self.flag = threshold, flag
        self.rows, self.ids, self.receipts, self.newest = [], set(), {}, None

    def post(self, batch):
        if batch.idempotency_key in self.receipts:
            digest, counts = self.receipts[batch.idempotency_key]
            return Receipt(*counts, replayed=True) if digest == batch.digest else None
        kept, first, late_count = [], len(self.rows) + 1, 0
        for i, each in enumerate(batch.details or [Details()] * len(batch.score)):
            if each.id is None or each.id not in self.ids:
                self.ids.add(each.id)
                time = to_micros(NOW) if batch.observed[i] == NO_TIME else batch.observed[i]
                kept.append((time, batch.score[i], batch.attack[i], each))
        shuffled = np.random.default_rng(int.from_bytes(batch.digest)).permutation(len(kept))
        before = self.newest
        for place in sorted(shuffled, key=lambda place: kept[place][0]):
            time, score, attack, each = kept[place]
            late = not attack and before is not None and time < before - HOUR
            late_count += late
            if not attack:
                self.newest = max(self.newest or time, time)
            flagged = self.threshold and (
                score > self.threshold if self.flag == "above" else score < self.threshold
            )
            label, numbers = "attack" if attack else "benign", (len(self.rows) + 1, first + place)
            stamps = (label, late, flagged, batch.applied)
            self.rows.append((*numbers, time, score, *stamps, each.id, each.group, each.tags))
        counts = (len(kept), len(batch.score) - len(kept), late_count)
        if batch.idempotency_key:
            self.receipts[batch.idempotency_key] = (batch.digest, counts)
        return Receipt(*counts)


def serve(database, name, threshold, flag):
    with database.write() as connection:
        stream_id = sa.select(streams.c.id).where(streams.c.detector == name.detector)
        update = stream_state.update().where(stream_state.c.stream_id.in_(stream_id))
        connection.execute(update.values(threshold=threshold, flag=flag))


def stored_rows(database):
    c, found = scores.c, defaultdict(list)
    columns = (c.seq, c.sent_seq, c.observed_at, c.score, c.label, c.late, c.flagged, c.applied)
    query = sa.select(c.stream_id, *columns, c.id, c.group, c.tags).order_by(c.seq)
    with database.read() as connection:
        for stream_id, seq, sent, time, *rest in connection.execute(query):
            found[stream_id].append((seq, sent, to_micros(time), *rest))
        heads = connection.execute(sa.select(streams)).all()
    return {h.detector: (h.last_seq, to_micros(h.newest_at), found[h.id]) for h in heads}


@pytest.mark.parametrize("repeating", [(), NAMES[:4], NAMES], ids=["none", "some", "all"])
def test_a_mixed_commit_equals_one_score_at_a_time(database, repeating):
    rng = np.random.default_rng(len(repeating))
    expected = {name: OneAtATime(None, "above") for name in NAMES}
    for name, served in zip(NAMES, SERVED, strict=True):
        old = np.array([to_micros(NOW) - 3 * HOUR])
        first = Batch(name, np.ones(1), old, np.zeros(1, bool), None, b"")
        post(database, [first])
        expected[name].post(first)
        serve(database, name, *served)
        expected[name].threshold, expected[name].flag = served
    receipts = []
    for ids in (10**9, 20, 20, 20, 10**9):
        batches = [random_batch(rng, ids) for _ in range(80)]
        receipts += [expected[batch.stream].post(batch) for batch in batches]
        outcomes = post(database, batches, repeating)
        assert [getattr(outcome, "receipt", None) for outcome in outcomes] == receipts[-80:]
    assert None in receipts
    for field in ("duplicates", "late", "replayed"):
        assert any(getattr(receipt, field) for receipt in receipts if receipt)
    assert stored_rows(database) == {
        name.detector: (len(each.rows), each.newest, each.rows) for name, each in expected.items()
    }
