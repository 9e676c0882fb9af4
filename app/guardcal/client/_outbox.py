"""Post the queued scores so that each is counted once."""

import time
from collections import Counter
from collections.abc import Iterator

from ._batch import APPLIED, SealedBatch
from ._courier import ASK_AGAIN_SECONDS, Courier
from ._http import Connection, RequestError
from ._log import Log
from ._queue import Entry, ScoreQueue
from ._values import Name

BATCH_SIZE = 1000

FRESH_SECONDS = 10
"""Scores newer than this go without a time, which is the service's fast path."""

RETRY_SECONDS = 23 * 3600
"""The service forgets an idempotency key after a day, and could then count a retry again."""

REPLAY_SECONDS = 60
"""By then the service has recalibrated unasked."""

_KEY_USED = "already used with a different body"
"""Keys are random, so the batch was stored before it was reshaped, and only the reply was lost."""

Outcome = tuple[Name, RequestError | None]
"""A stream that was posted to, and why its scores must wait."""


class Outbox:
    """A stream has at most one batch on its way, so that its scores arrive in order."""

    def __init__(self, queue: ScoreQueue, connection: Connection, log: Log) -> None:
        self._queue = queue
        self._connection = connection
        self._courier = Courier(connection)
        self._log = log
        self._batch_sizes: dict[Name, int] = {}
        self._omit_threshold_until = 0.0
        self._unconfirmed: dict[Name, SealedBatch] = {}
        self._unawaited: dict[Name, SealedBatch] = {}

    def owed(self) -> Counter[Name]:
        """How many scores each stream has still to get confirmed."""
        sealed = Counter({name: len(batch.entries) for name, batch in self._unconfirmed.items()})
        return Counter(self._queue.backlog()) + sealed

    def unawaited(self) -> list[SealedBatch]:
        """Each stream's last batch, if its threshold may not cover it yet."""
        oldest = time.monotonic() - REPLAY_SECONDS
        return [batch for batch in list(self._unawaited.values()) if batch.sealed_at > oldest]

    def post(self, owed: dict[Name, int], *, wait: bool) -> Iterator[list[Outcome]]:
        """Post each stream's `owed` oldest scores, and give each request's outcomes in turn.

        With `wait`, a lone stream's last batch is answered only when the threshold covers it.
        """
        while owed:
            # Waiting is slow, so only the very last batch may do it before all are stored.
            last = wait and len(owed) == 1 and self._ends_with_next_batch(owed)
            batches = filter(None, (self._next_batch(name, owed) for name in list(owed)))
            for answers in self._courier.send(batches, wait=last):
                outcomes = [self._settle(*answer, owed, awaited=last) for answer in answers]
                yield [outcome for outcome in outcomes if outcome]
            owed = {name: count for name, count in owed.items() if count > 0}
        self._unawaited = {batch.name: batch for batch in self.unawaited()}

    def await_recalibration(self) -> Iterator[list[Outcome]]:
        """Repeat the last batches, which stores nothing, to wait for thresholds that cover them."""
        for answers in self._courier.send(self.unawaited(), wait=True):
            for batch, error in answers:
                if error is None and self._unawaited.get(batch.name) is batch:
                    del self._unawaited[batch.name]
            yield [(batch.name, error) for batch, error in answers]

    def _ends_with_next_batch(self, owed: dict[Name, int]) -> bool:
        [name] = owed
        batch = self._next_batch(name, owed)
        return batch is not None and len(batch.entries) >= owed[name]

    def _next_batch(self, name: Name, owed: dict[Name, int]) -> SealedBatch | None:
        batch = self._unconfirmed.get(name)
        if batch and time.monotonic() - batch.sealed_at > RETRY_SECONDS:
            owed[name] -= self._drop(batch, "they could no longer be retried safely.")
            return None
        if batch is None and owed[name] > 0:
            # Connect before sealing: scores held up by an outage can then be given their time.
            self._connection.open()
            if entries := self._queue.take(name, self._batch_sizes.get(name, BATCH_SIZE)):
                batch = self._unconfirmed[name] = self._seal(name, entries, owed[name])
            else:
                owed[name] = 0
        return batch

    def _seal(self, name: Name, entries: list[Entry], owed: int) -> SealedBatch:
        now = time.monotonic()
        names_threshold = not name.is_panel and now >= self._omit_threshold_until
        if names_threshold or name.is_panel:
            entries = self._like_the_first(name, entries, owed)
        offset = self._connection.clock_offset if now - entries[0][1] > FRESH_SECONDS else None
        return SealedBatch(name, entries, now, offset, names_threshold)

    def _like_the_first(self, name: Name, entries: list[Entry], owed: int) -> list[Entry]:
        """Those with the first one's threshold, or members. The rest go back in the queue.

        They need not be neighbours, or two guards with different fallbacks would post score by
        score. But none beyond the `owed` oldest may overtake, or a flush would leave some behind.
        """
        shared = entries[0][5]
        if all(entry[5] == shared for entry in entries):
            return entries
        others = [entry for entry in entries[:owed] if entry[5] != shared]
        self._queue.put_back(name, others + entries[owed:])
        return [entry for entry in entries[:owed] if entry[5] == shared]

    def _settle(
        self,
        batch: SealedBatch,
        error: RequestError | None,
        owed: dict[Name, int],
        *,
        awaited: bool,
    ) -> Outcome | None:
        """Act on an answer. None if the batch is to go again at once, in another shape."""
        name = batch.name
        if error is None:
            owed[name] -= self._confirm(batch, awaited=awaited)
        elif error.status not in (413, 422):
            owed[name] = 0
            return name, error
        elif _KEY_USED in str(error):
            owed[name] -= self._confirm(batch, awaited=True)
        elif self._reshaped(batch, error):
            return None
        elif name.is_panel and error.status == 422:
            # The service's members are not ours. They may yet be, so the batch waits, whole.
            batch.bare_because = None
            batch.encode()
            owed[name] = 0
            return name, error
        else:
            owed[name] -= self._drop(batch, str(error))
        return name, None

    def _confirm(self, batch: SealedBatch, *, awaited: bool) -> int:
        del self._unconfirmed[batch.name]
        self._unawaited[batch.name] = batch
        if awaited:
            del self._unawaited[batch.name]
        if batch.bare_because:
            self._log.problem(
                ("bare", batch.name),
                f"{batch.bare_because} Such batches for {batch.name} go again without ids, "
                "groups, tags or times.",
            )
        self._queue.settle(sent=len(batch.entries))
        return len(batch.entries)

    def _reshaped(self, batch: SealedBatch, error: RequestError) -> bool:
        """Change a batch that can never be accepted as it is. False if nothing is left to try."""
        if error.status == 413 and len(batch.entries) > 1:
            self._batch_sizes[batch.name] = len(batch.entries) // 2
            self._queue.put_back(batch.name, batch.entries)
            del self._unconfirmed[batch.name]
            return True
        refused = batch.body
        if batch.names_threshold and f"{APPLIED}:" in str(error):
            # Release 0.1.0 refuses fields that it does not know, by name.
            self._omit_threshold_until = time.monotonic() + ASK_AGAIN_SECONDS
            for sealed in self._unconfirmed.values():
                sealed.names_threshold = False
                sealed.encode()
        else:
            batch.bare_because = str(error)
            batch.encode()
        return batch.body != refused

    def _drop(self, batch: SealedBatch, why: str) -> int:
        count = len(batch.entries)
        del self._unconfirmed[batch.name]
        self._queue.settle(dropped=count)
        self._log.problem(("drop", batch.name), f"Dropped {count} scores for {batch.name}: {why}")
        return count
