"""Posting the requests, through an overload or a restart of the service."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import httpx

from guardcal.cli.importing.requests import Request
from guardcal.cli.importing.streams import StreamRows
from guardcal.cli.output import say
from guardcal.cli.remote import send, stream_path
from guardcal.domain.errors import UnavailableError
from guardcal.text.labels import cautions

PAUSES = (1, 2, 4, 8, 15, 30, 30, 30)
"""Seconds before each new attempt."""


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


class Sender:
    def __init__(self, client: httpx.Client, advance: Callable[[int], None]) -> None:
        self.client, self.advance = client, advance
        self.replayed = False
        self.answered = False
        self.sent = 0
        client.event_hooks["response"].append(self._note)

    def _note(self, reply: httpx.Response) -> None:
        self.answered = True
        self.replayed = reply.headers.get("Idempotent-Replayed") == "true"

    def post(self, lot: StreamRows, requests: Iterable[Request], tally: Tally) -> None:
        for request in requests:
            receipt, retried = self._deliver(lot, request)
            # After a lost reply, the replay is of this run's own request.
            if self.replayed and not retried:
                tally.earlier += request.size
            else:
                tally.benign += receipt["accepted"] if lot.label == "benign" else 0
                tally.attack += receipt["accepted"] if lot.label == "attack" else 0
                tally.duplicates += receipt["duplicates"]
            if request.last and receipt["threshold"]:
                tally.statement = receipt["threshold"]["statement"]
                tally.cautions = tuple(cautions(receipt["threshold"]))
            self.sent += request.size
            self.advance(request.size)

    def _deliver(self, lot: StreamRows, request: Request) -> tuple[Any, bool]:
        lost = False
        for pause in PAUSES:
            try:
                return self._send(lot, request), lost
            except UnavailableError as error:
                if not self.answered and isinstance(error.__cause__, httpx.ConnectError):
                    raise
                lost = lost or error.__cause__ is not None
                say(f"{error} Trying again in {pause} s.", stderr=True)
                time.sleep(pause)
        return self._send(lot, request), lost

    def _send(self, lot: StreamRows, request: Request) -> Any:
        return send(
            self.client,
            "POST",
            stream_path(lot.stream.source, "/scores"),
            body=request.body,
            headers={"Idempotency-Key": request.key},
            detector=lot.stream.detector,
            wait="true" if request.last else None,
        )
