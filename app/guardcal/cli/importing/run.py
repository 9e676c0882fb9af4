"""Running one import: read the file, send its scores, and print each stream's statement."""

import tempfile
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import httpx
import numpy as np

from guardcal.cli.common.output import print_table, say
from guardcal.cli.common.progress import progress, with_progress
from guardcal.cli.common.remote import connect, send, stream_path
from guardcal.cli.importing.checks import check_flags
from guardcal.cli.importing.panels import as_panel
from guardcal.cli.importing.requests import requests_for
from guardcal.cli.importing.sending import ImportSender, Tally
from guardcal.cli.importing.staging import Staged, stage
from guardcal.cli.importing.streams import StreamRows, divide
from guardcal.domain.batch import NO_TIME
from guardcal.domain.errors import GuardcalError, InvalidInputError
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Policy
from guardcal.domain.scores import Label
from guardcal.domain.times import to_micros
from guardcal.files.opening import naming
from guardcal.files.options import Layout
from guardcal.files.scores import read_parts
from guardcal.runtime import clock
from guardcal.text.numbers import counted


@dataclass(frozen=True)
class ImportOptions:
    source: str | None
    detector: str | None
    panel: str | None
    label: Label | None
    batch_size: int
    import_id: str
    dry_run: bool

    @property
    def unit(self) -> str:
        """What the counts are of."""
        return "request" if self.panel else "score"


def run_import(path: Path, layout: Layout, choices: ImportOptions) -> None:
    check_flags(choices.source, choices.detector, choices.panel)
    now = clock.now()
    with tempfile.TemporaryFile(buffering=0) as spool:
        try:
            with naming(path):
                staged = stage(
                    with_progress(read_parts(path, layout)),
                    spool,
                    now,
                    for_panel=bool(choices.panel),
                )
                lots = divide(staged, choices.source, choices.detector, choices.label)
                if choices.panel:
                    lots = as_panel(staged, lots, choices.panel, layout.skip_empty)
        except (InvalidInputError, OSError) as error:
            raise InvalidInputError(f"{error} Nothing was sent.") from error
        for note in staged.notes:
            say(note, stderr=True)
        if choices.dry_run:
            for lot in lots:
                for note in _age_notes(staged, lot, now, None):
                    say(f"{lot.stream}: {note}", stderr=True)
            rows = ((x.stream.source, x.stream.detector, x.label, len(x.rows)) for x in lots)
            print_table(["source", "detector", "label", f"{choices.unit}s"], rows)
            say("The file is in order. Nothing was sent.")
        else:
            for stream, tally in sorted(_send(staged, lots, choices, now).items()):
                account = f"{stream}: {_account(tally, choices.unit)}"
                say("\n  ".join([account, tally.statement, *tally.cautions]))


def _age_notes(
    staged: Staged, lot: StreamRows, now: datetime, client: httpx.Client | None
) -> tuple[str, ...]:
    """By the stream's policy; by the default in a dry run, or if the key may not read it."""
    time = staged.rows["time"][lot.rows]
    if lot.label != "benign" or time.max() == NO_TIME:
        return ()
    policy, whose = Policy(), "the default"
    if client:
        with suppress(GuardcalError):
            path = stream_path(lot.stream.source, "/policy")
            found = send(client, "GET", path, detector=lot.stream.detector)
            policy, whose = Policy(max_age_seconds=found["max_age_seconds"]), "this stream's"
    oldest = policy.oldest_allowed(now)
    old = int(np.count_nonzero(time < to_micros(oldest))) if oldest else 0
    note = (
        f"Too old for a window under {whose} max_age_seconds: {counted(old, 'benign score')}. "
        "To calibrate on them, the policy needs a higher limit, or null for none."
    )
    return (note,) if old else ()


def _send(
    staged: Staged, lots: list[StreamRows], choices: ImportOptions, now: datetime
) -> dict[StreamName, Tally]:
    tallies: dict[StreamName, Tally] = defaultdict(Tally)
    total = sum(len(lot.rows) for lot in lots)
    with connect() as client, progress("Sending", total) as advance:
        sender = ImportSender(client, advance)
        try:
            # Attacks go first: they need an admin key, so a lesser one fails with nothing stored.
            for lot in sorted(lots, key=lambda lot: lot.label != "attack"):
                requests = requests_for(staged, lot, choices.batch_size, choices.import_id)
                sender.post(lot, requests, tallies[lot.stream])
                tallies[lot.stream].cautions += _age_notes(staged, lot, now, client)
        except (GuardcalError, KeyboardInterrupt):
            if sender.answered:
                say(
                    f"Stopped after {sender.sent:,} of {counted(total, choices.unit)}. Run the "
                    "same command within a day to finish; nothing will be counted twice.",
                    stderr=True,
                )
            raise
    return tallies


def _account(tally: Tally, unit: str) -> str:
    account = f"imported {counted(tally.benign, f'benign {unit}')}"
    if tally.attack:
        account += f" and {counted(tally.attack, f'attack {unit}')}"
    if tally.duplicates:
        account += f"; skipped {tally.duplicates:,} whose id was already stored"
    if tally.earlier:
        account += f"; skipped {tally.earlier:,} that an earlier run had imported"
    return f"{account}."
