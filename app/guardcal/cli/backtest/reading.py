"""A file as one log for each stream, read and checked as `guardcal import` would."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from guardcal.cli.backtest.members import MemberFlags
from guardcal.cli.importing.panels import as_panel
from guardcal.cli.importing.staging import Rows, Staged, stage
from guardcal.cli.importing.streams import StreamRows, divide
from guardcal.domain.analysis.backtest import ScoreLog
from guardcal.domain.batch import NO_TIME
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import StreamName
from guardcal.domain.panels import Member
from guardcal.files.scores import ScoreTable
from guardcal.files.sheet import SHEET_ROWS
from guardcal.stats.arrays import Bools, Ints
from guardcal.storage.scores.read import group_number
from guardcal.text.numbers import counted

_UNNAMED_SOURCE = "default"
_LATEST = datetime(9000, 1, 1, tzinfo=UTC)
"""The log is the only clock, so no time that the API could hold is in the future."""


@dataclass(frozen=True)
class LogChoice:
    """The flags that say which streams a file's rows make."""

    source: str | None
    detector: str | None
    panel: str | None
    members: MemberFlags


def read_logs(
    parts: Iterable[ScoreTable], choice: LogChoice, skip_incomplete: bool
) -> tuple[list[ScoreLog], list[str]]:
    """The logs in order of name, and notes on how the file was read."""
    with tempfile.TemporaryFile() as spool:
        staged, source = stage(parts, spool, _LATEST, for_panel=bool(choice.panel)), choice.source
        _require_times(staged)
        if source is None and not any(named for named, _ in staged.origins):
            source = _UNNAMED_SOURCE
        lots = divide(staged, source, choice.detector, None)
        if choice.panel:
            lots = as_panel(staged, lots, choice.panel, skip_incomplete)
        members = choice.members.members(lots[0].members.names if lots[0].members else ())
        streams = defaultdict(list)
        for lot in lots:
            streams[lot.stream].append(lot)
        logs = [_log(staged, streams[name], members) for name in sorted(streams)]
    return logs, staged.notes


def _require_times(staged: Staged) -> None:
    untimed = staged.rows["time"] == NO_TIME
    if untimed.all():
        raise InvalidInputError(
            "a backtest needs the time of each score, and found none. Name their column with "
            "--time-column. For scores with no times, use `guardcal audit`."
        )
    if (benign := untimed & ~staged.rows["attack"]).any():
        raise InvalidInputError(
            f"{staged.place(benign.argmax())} has no time, and a backtest needs one for each "
            "benign score. Fill it in, or delete the row."
        )


def _log(staged: Staged, lots: Sequence[StreamRows], members: tuple[Member, ...]) -> ScoreLog:
    name, rows = lots[0].stream, np.concatenate([lot.rows for lot in lots])
    cells = np.concatenate([lot.members.rows if lot.members else lot.rows for lot in lots])
    time = _times(staged, name, rows)
    order = np.lexsort((rows, time))
    group, first = _groups_and_firsts(staged, rows[order])
    if repeats := int(np.count_nonzero(~first)):
        left_out = counted(repeats, "request" if members else "score")
        staged.notes.append(f"{name}: left out {left_out} whose id came before.")
    order = order[first]
    # Adding zero turns -0.0 into 0.0, as the API does.
    score, attack = staged.rows["score"][cells[order]] + 0.0, staged.rows["attack"][rows[order]]
    return ScoreLog(name, score, time[order], attack, group[first], members)


def _times(staged: Staged, name: StreamName, rows: Rows) -> Ints:
    """An attack suite has no times. Each attack takes that of a score picked at random."""
    time: Ints = staged.rows["time"][rows]
    untimed = time == NO_TIME
    if untimed.all():
        raise InvalidInputError(f"{name} has only attacks with no times, so nothing to replay.")
    if count := int(np.count_nonzero(untimed)):
        time[untimed] = np.random.default_rng(0).choice(time[~untimed], count)
        staged.notes.append(f"{name}: spread {counted(count, 'attack')} with no time over the log.")
    return time


def _groups_and_firsts(staged: Staged, rows: Rows) -> tuple[Ints, Bools]:
    """Each score's group number, and whether it is the first with its id, if it has one."""
    group, first = np.zeros(len(rows), np.int64), np.ones(len(rows), bool)
    if not staged.rows["size"][rows].any():
        return group, first
    hashes = staged.rows["id_hash"][rows]
    _, kind, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    suspect, seen = (counts[kind] > 1) & (hashes != 0), set()
    for start in range(0, len(rows), SHEET_ROWS):
        part = slice(start, start + SHEET_ROWS)
        details = staged.details(rows[part])
        names = [each.get("group") for each in details]
        numbers = {name: group_number(name) for name in set(names)}
        group[part] = [numbers[name] for name in names]
        for place in np.flatnonzero(suspect[part]).tolist():
            first[start + place] = details[place]["id"] not in seen
            seen.add(details[place]["id"])
    return group, first
