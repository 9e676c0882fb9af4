"""Posting the requests, through an overload or a restart of the service."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx

from guardcal.cli.common.output import say
from guardcal.cli.common.remote import send, stream_path
from guardcal.cli.importing.requests import ImportRequest
from guardcal.cli.importing.streams import StreamRows
from guardcal.domain.errors import TooLargeError, UnavailableError
from guardcal.domain.panels import panel_of
from guardcal.text.labels import cautions

PAUSES = (1, 2, 4, 8, 15, 30, 30, 30)
"""Seconds before each new attempt, unless Retry-After asks for more."""
_LONGEST_WAIT = 300
_REPLY_MAY_BE_LOST = (502, 504)
"""A proxy gives these even if the service went on to store the request."""
_NO_PROMISE = "Every score is the same, so its threshold shows nothing about the detector."


@dataclass
class Tally:
    """What became of one stream's scores."""

    benign: int = 0
    attack: int = 0
    duplicates: int = 0
    earlier: int = 0
    """Scores in requests that the service had already stored."""
    cautions: tuple[str, ...] = ()
    statement: str = "The service gave no threshold: it is busy, or the key may not read."


def _says_nothing(record: dict[str, Any]) -> bool:
    """A yes-or-no detector gives every benign request a 0, but shows its worth on attacks."""
    caught = record["recall"]["count"] if record["recall"] else 0
    return "constant_scores" in record["warnings"] and not caught


class ImportSender:
    def __init__(self, client: httpx.Client, advance: Callable[[int], None]) -> None:
        self.client, self.advance = client, advance
        self.replayed = False
        self.answered = False
        self.status = 0
        self.asked_to_wait = 0
        self.sent = 0
        client.event_hooks["response"].append(self._note)

    def _note(self, reply: httpx.Response) -> None:
        self.answered, self.status = True, reply.status_code
        self.replayed = reply.headers.get("Idempotent-Replayed") == "true"
        asked = reply.headers.get("Retry-After", "")
        self.asked_to_wait = min(int(asked), _LONGEST_WAIT) if asked.isdecimal() else 0

    def post(self, lot: StreamRows, requests: Iterable[ImportRequest], tally: Tally) -> None:
        for request in requests:
            try:
                receipt, retried = self._deliver(lot, request)
            except TooLargeError:
                if len(request.items) == 1:
                    raise
                # A second run meets the same limit, and so makes the same halves and keys.
                self.post(lot, request.halves(), tally)
                continue
            # After a lost reply, the replay is of this run's own request.
            if self.replayed and not retried:
                tally.earlier += len(request.items)
            else:
                tally.benign += receipt["accepted"] if lot.label == "benign" else 0
                tally.attack += receipt["accepted"] if lot.label == "attack" else 0
                tally.duplicates += receipt["duplicates"]
            if request.last and receipt["threshold"]:
                record = receipt["threshold"]
                tally.statement = _NO_PROMISE if _says_nothing(record) else record["statement"]
                tally.cautions = tuple(cautions(record))
            self.sent += len(request.items)
            self.advance(len(request.items))

    def _deliver(self, lot: StreamRows, request: ImportRequest) -> tuple[Any, bool]:
        lost = False
        for pause in PAUSES:
            try:
                return self._send(lot, request), lost
            except UnavailableError as error:
                if not self.answered and isinstance(error.__cause__, httpx.ConnectError):
                    raise
                lost = lost or error.__cause__ is not None or self.status in _REPLY_MAY_BE_LOST
                seconds = max(pause, self.asked_to_wait)
                say(f"{error} Trying again in {seconds} s.", stderr=True)
                time.sleep(seconds)
        return self._send(lot, request), lost

    def _send(self, lot: StreamRows, request: ImportRequest) -> Any:
        source, detector = lot.stream.source, lot.stream.detector
        route = f"/panels/{quote(panel_of(detector), safe='')}" if lot.members else ""
        return send(
            self.client,
            "POST",
            stream_path(source, f"{route}/scores"),
            body={"label": request.label, "requests" if lot.members else "scores": request.items},
            headers={"Idempotency-Key": request.key},
            detector=None if lot.members else detector,
            wait="true" if request.last else None,
        )
