"""Carry batches to the service in as few requests as it, and any proxy before it, will take."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from ._batch import SealedBatch
from ._http import Connection, RequestError

MAX_BATCHES = 500
"""In one request. The service must create that many streams well within the client's timeout."""

MAX_AWAITED = 100
"""The same, for streams that it must recalibrate before it answers."""

MAX_BYTES = 900_000
"""Of batches that share a request: under the 1 MiB that a stock nginx allows."""

ASK_AGAIN_SECONDS = 600
"""How long to do without what the service lacks: an upgrade is noticed soon, for little waste."""

_NOT_TOGETHER = (403, 404, 405, 422)
"""Release 0.1.0 has no route for many streams, and a gateway may not let it through."""

Answer = tuple[SealedBatch, RequestError | None]
"""A batch, and why it was not stored."""


class Courier:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._max_bytes = MAX_BYTES
        self._alone_until = 0.0

    def send(self, batches: Iterable[SealedBatch], *, wait: bool) -> Iterator[list[Answer]]:
        """The answers to each request in turn. It takes from `batches` only as it needs them.

        With `wait`, a batch is answered only when its threshold covers it.
        """
        parcel: list[SealedBatch] = []
        size, most = 0, MAX_AWAITED if wait else MAX_BATCHES
        for batch in batches:
            length = len(batch.addressed())
            if parcel and not (len(parcel) < most and self._may_share(size + length)):
                yield from self._send_parcel(parcel, wait=wait)
                parcel, size = [], 0
            parcel.append(batch)
            size += length
        if parcel:
            yield from self._send_parcel(parcel, wait=wait)

    def _may_share(self, size: int) -> bool:
        return size <= self._max_bytes and time.monotonic() >= self._alone_until

    def _send_parcel(self, parcel: list[SealedBatch], *, wait: bool) -> Iterator[list[Answer]]:
        query = {"wait": "true"} if wait else {}
        if len(parcel) == 1:
            yield [(parcel[0], self._send_alone(parcel[0], query))]
            return
        parts = [batch.addressed() for batch in parcel]
        try:
            errors = self._send_together(parts, query)
        except RequestError as error:
            if error.status == 413:
                self._max_bytes = sum(map(len, parts)) // 2
            elif error.status in _NOT_TOGETHER:
                self._alone_until = time.monotonic() + ASK_AGAIN_SECONDS
            else:
                raise
            yield from self.send(parcel, wait=wait)
        else:
            yield list(zip(parcel, errors, strict=True))

    def _send_alone(self, batch: SealedBatch, query: dict[str, str]) -> RequestError | None:
        path, names = batch.name.route("scores")
        headers = {"Content-Type": "application/json", "Idempotency-Key": batch.key}
        try:
            reply = self._connection.request("POST", path, names | query, headers, batch.body)
        except RequestError as error:
            return error
        return None if _is_receipt(reply.document) else self._connection.not_understood()

    def _send_together(
        self, parts: list[bytes], query: dict[str, str]
    ) -> list[RequestError | None]:
        body = b'{"batches":[%b]}' % b",".join(parts)
        headers = {"Content-Type": "application/json"}
        reply = self._connection.request("POST", "/v1/scores", query, headers, body)
        answers = reply.document.get("batches") if isinstance(reply.document, dict) else None
        if not (isinstance(answers, list) and len(answers) == len(parts)):
            raise self._connection.not_understood()
        return [self._error_in(answer, reply.retry_after) for answer in answers]

    def _error_in(self, answer: Any, retry_after: float) -> RequestError | None:
        if isinstance(answer, dict) and type(answer.get("status")) is int:
            return self._connection.refusal(answer["status"], answer, retry_after)
        return None if _is_receipt(answer) else self._connection.not_understood()


def _is_receipt(document: Any) -> bool:
    return isinstance(document, dict) and "accepted" in document
