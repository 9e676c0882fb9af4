"""Post one stream's scores so that each is counted once."""

import json
import time
import uuid
from datetime import UTC, datetime
from typing import NamedTuple

from guardcal.client._http import Connection, RequestError
from guardcal.client._log import Log
from guardcal.client._queue import Entry, ScoreQueue
from guardcal.client._values import Name

BATCH_SIZE = 1000

FRESH_SECONDS = 10
"""Scores newer than this go without a time, which is the service's fast path."""

RETRY_SECONDS = 23 * 3600
"""The service forgets an idempotency key after a day, and could then count a retry again."""

REPLAY_SECONDS = 60
"""By then the service has recalibrated unasked."""

APPLIED = "applied_threshold"

ASK_AGAIN_SECONDS = 600
"""How long APPLIED is left out once refused: an upgrade is noticed soon, for few wasted posts."""


class SealedPost(NamedTuple):
    """Fixed before it is first sent, since a key may be retried only with the same bytes."""

    entries: list[Entry]
    key: str
    body: bytes
    sealed_at: float
    names_threshold: bool


def encode(entries: list[Entry], clock_offset: float | None, *, names_threshold: bool) -> bytes:
    """With an offset, scores carry their time on the service's clock, so ours may be wrong."""
    items = [_item(entry, clock_offset) for entry in entries]
    return _body(items, {APPLIED: entries[0][5]} if names_threshold else {})


def _item(entry: Entry, clock_offset: float | None) -> object:
    score, at, id_, group, tags, _ = entry
    if clock_offset is None and not (id_ or group or tags):
        return score
    fields = {"id": id_, "group": group, "tags": tags}
    if clock_offset is not None:
        fields["observed_at"] = datetime.fromtimestamp(at + clock_offset, UTC).isoformat()
    return {"score": score, **{field: value for field, value in fields.items() if value}}


def _body(items: list[object], beside: dict[str, float | None]) -> bytes:
    return json.dumps({"scores": items, **beside}, separators=(",", ":")).encode()


class Outbox:
    def __init__(self, name: Name, queue: ScoreQueue, connection: Connection, log: Log) -> None:
        self._name = name
        self._queue = queue
        self._connection = connection
        self._log = log
        self._batch_size = BATCH_SIZE
        self._omit_threshold_until = 0.0
        self._unconfirmed: SealedPost | None = None
        self._unawaited: SealedPost | None = None

    @property
    def unconfirmed(self) -> int:
        return len(self._unconfirmed.entries) if self._unconfirmed else 0

    @property
    def recalibration_due(self) -> bool:
        """Whether the threshold may not cover the last batch yet."""
        batch = self._unawaited
        return batch is not None and time.monotonic() - batch.sealed_at < REPLAY_SECONDS

    def post(self, owed: int, *, wait: bool) -> int:
        """Post one batch of the `owed` oldest scores, and return how many are owed after it.

        With `wait`, the last batch is answered only when the threshold covers it.
        """
        # Connect before sealing: scores held up by an outage can then be given their time.
        self._connection.open()
        batch = self._unconfirmed = self._unconfirmed or self._seal(owed)
        if batch is None:
            return 0
        count = len(batch.entries)
        if time.monotonic() - batch.sealed_at > RETRY_SECONDS:
            return owed - self._drop(batch, "they could no longer be retried safely.")
        wait = wait and count >= owed
        try:
            self._send(batch, wait=wait)
        except RequestError as error:
            if error.status not in (413, 422):
                raise
            return owed - self._salvage(batch, error)
        self._unconfirmed, self._unawaited = None, None if wait else batch
        self._queue.settle(sent=count)
        return owed - count

    def await_recalibration(self) -> None:
        """Repeat the last batch, which stores nothing, to wait for the threshold to cover it."""
        if self._unawaited and self.recalibration_due:
            self._send(self._unawaited, wait=True)
        self._unawaited = None

    def _seal(self, owed: int) -> SealedPost | None:
        if not (entries := self._queue.take(self._name, self._batch_size)):
            return None
        now = time.monotonic()
        if names_threshold := now >= self._omit_threshold_until:
            entries = self._of_one_threshold(entries, owed)
        offset = self._connection.clock_offset if now - entries[0][1] > FRESH_SECONDS else None
        body = encode(entries, offset, names_threshold=names_threshold)
        return SealedPost(entries, uuid.uuid4().hex, body, now, names_threshold)

    def _of_one_threshold(self, entries: list[Entry], owed: int) -> list[Entry]:
        """Those compared with the same threshold as the first. The rest go back in the queue.

        They need not be neighbours, or two guards with different fallbacks would post score by
        score. But none beyond the `owed` oldest may overtake, or a flush would leave some behind.
        """
        threshold = entries[0][5]
        if all(entry[5] == threshold for entry in entries):
            return entries
        others = [entry for entry in entries[:owed] if entry[5] != threshold]
        self._queue.put_back(self._name, others + entries[owed:])
        return [entry for entry in entries[:owed] if entry[5] == threshold]

    def _send(self, batch: SealedPost, *, wait: bool) -> None:
        receipt = self._connection.request(
            "POST",
            f"/v1/sources/{self._name.source}/scores",
            {"detector": self._name.detector, **({"wait": "true"} if wait else {})},
            {"Content-Type": "application/json", "Idempotency-Key": batch.key},
            batch.body,
        ).document
        if not (isinstance(receipt, dict) and "accepted" in receipt):
            raise self._connection.not_understood()

    def _salvage(self, batch: SealedPost, error: RequestError) -> int:
        """Reshape a batch that can never be accepted as it is. Returns how many were lost."""
        if error.status == 413 and len(batch.entries) > 1:
            self._batch_size = len(batch.entries) // 2
            self._queue.put_back(self._name, batch.entries)
            self._unconfirmed = None
            return 0
        # From here on the key stays, so a new body is refused if an earlier one was in fact stored.
        if batch.names_threshold and APPLIED in str(error):
            # Release 0.1.0 refuses fields that it does not know, by name.
            self._omit_threshold_until = time.monotonic() + ASK_AGAIN_SECONDS
            body = _body(json.loads(batch.body)["scores"], {})
            self._unconfirmed = batch._replace(body=body, names_threshold=False)
            return 0
        beside = {APPLIED: batch.entries[0][5]} if batch.names_threshold else {}
        bare = _body([entry[0] for entry in batch.entries], beside)
        if batch.body == bare:
            return self._drop(batch, str(error))
        self._log.problem(
            ("bare", self._name),
            f"{error} Such batches for {self._name} go again without ids, groups, tags or times.",
        )
        self._unconfirmed = batch._replace(body=bare)
        return 0

    def _drop(self, batch: SealedPost, why: str) -> int:
        count = len(batch.entries)
        self._unconfirmed = None
        self._queue.settle(dropped=count)
        self._log.problem(("drop", self._name), f"Dropped {count} scores for {self._name}: {why}")
        return count
