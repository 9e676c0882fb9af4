"""One import, from the file to each stream's statement."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from rich.progress import MofNCompleteColumn, Progress

from guardcal.cli.importing.checks import name_fault
from guardcal.cli.importing.requests import requests_for
from guardcal.cli.importing.sending import Sender, Tally
from guardcal.cli.importing.staging import Staged, stage
from guardcal.cli.importing.streams import StreamRows, divide
from guardcal.cli.output import console, print_table, say
from guardcal.cli.remote import connect
from guardcal.domain.batch import NO_TIME
from guardcal.domain.errors import GuardcalError, InvalidInputError
from guardcal.domain.names import StreamName
from guardcal.domain.policy import Policy
from guardcal.domain.scores import Label
from guardcal.domain.times import to_micros
from guardcal.files.options import Layout
from guardcal.files.scores import ScoreTable, read_parts
from guardcal.files.text import naming
from guardcal.runtime import clock
from guardcal.text.numbers import counted


@dataclass(frozen=True)
class ImportOptions:
    source: str | None
    detector: str | None
    label: Label | None
    batch_size: int
    import_id: str
    dry_run: bool


def run_import(path: Path, layout: Layout, choices: ImportOptions) -> None:
    for role, name in (("source", choices.source), ("detector", choices.detector)):
        if name is not None and (fault := name_fault(role, name)):
            raise InvalidInputError(f"--{role}: {fault}.")
    now = clock.now()
    with tempfile.TemporaryFile(buffering=0) as spool:
        try:
            with naming(path):
                staged = stage(_reading(path, layout), spool, now)
                lots = divide(staged, choices.source, choices.detector, choices.label)
        except (InvalidInputError, OSError) as error:
            raise InvalidInputError(f"{error} Nothing was sent.") from error
        for note in staged.notes + _age_notes(staged, lots, now):
            say(note, stderr=True)
        if choices.dry_run:
            rows = ((x.stream.source, x.stream.detector, x.label, len(x.rows)) for x in lots)
            print_table(["source", "detector", "label", "scores"], rows)
            say("The file is in order. Nothing was sent.")
        else:
            for stream, tally in sorted(_send(staged, lots, choices).items()):
                say("\n  ".join([f"{stream}: {_account(tally)}", tally.statement, *tally.cautions]))


@contextmanager
def _progress(doing: str, total: int | None) -> Iterator[Callable[[int], None]]:
    screen = console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        task = bar.add_task(doing, total=total)
        yield lambda count: bar.advance(task, count)


def _reading(path: Path, layout: Layout) -> Iterator[ScoreTable]:
    with _progress("Checking", None) as advance:
        for part in read_parts(path, layout):
            yield part
            advance(len(part))


def _age_notes(staged: Staged, lots: list[StreamRows], now: datetime) -> list[str]:
    oldest = to_micros(Policy().oldest_allowed(now) or now)
    times = (staged.rows["time"][lot.rows] for lot in lots if lot.label == "benign")
    old = sum(int(np.count_nonzero((time != NO_TIME) & (time < oldest))) for time in times)
    note = (
        f"Too old for a window under the default max_age_seconds: {counted(old, 'benign score')}. "
        "To calibrate on them, raise it in the policy, or leave the times out with --ignore."
    )
    return [note] if old else []


def _send(
    staged: Staged, lots: list[StreamRows], choices: ImportOptions
) -> dict[StreamName, Tally]:
    tallies: dict[StreamName, Tally] = defaultdict(Tally)
    total = sum(len(lot.rows) for lot in lots)
    with connect() as client, _progress("Sending", total) as advance:
        sender = Sender(client, advance)
        try:
            # Attacks go first: they need an admin key, so a lesser one fails with nothing stored.
            for lot in sorted(lots, key=lambda lot: lot.label != "attack"):
                requests = requests_for(staged, lot, choices.batch_size, choices.import_id)
                sender.post(lot, requests, tallies[lot.stream])
        except (GuardcalError, KeyboardInterrupt):
            if sender.answered:
                say(
                    f"Stopped after {sender.sent:,} of {counted(total, 'score')}. Run the same "
                    "command within a day to finish; nothing will be counted twice.",
                    stderr=True,
                )
            raise
    return tallies


def _account(tally: Tally) -> str:
    account = f"imported {counted(tally.benign, 'benign score')}"
    if tally.attack:
        account += f" and {counted(tally.attack, 'attack score')}"
    if tally.duplicates:
        account += f"; skipped {tally.duplicates:,} whose id was already stored"
    if tally.earlier:
        account += f"; skipped {tally.earlier:,} that an earlier run had imported"
    return f"{account}."
