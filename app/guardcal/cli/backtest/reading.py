"""A file as one log for each stream, read and checked as `guardcal import` would."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np

from guardcal.cli.importing.staging import Rows, Staged, stage
from guardcal.cli.importing.streams import divide
from guardcal.domain.analysis.backtest import ScoreLog
from guardcal.domain.batch import NO_TIME
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import StreamName
from guardcal.files.scores import ScoreTable
from guardcal.files.sheet import SHEET_ROWS
from guardcal.stats.arrays import Bools, Ints
from guardcal.storage.scores.read import group_number
from guardcal.text.numbers import counted

_UNNAMED_SOURCE = "default"
_LATEST = datetime(9000, 1, 1, tzinfo=UTC)
"""The log is the only clock, so no time that the API could hold is in the future."""


def read_logs(
    parts: Iterable[ScoreTable], source: str | None, detector: str | None
) -> tuple[list[ScoreLog], list[str]]:
    """The logs in order of name, and notes on how the file was read."""
    with tempfile.TemporaryFile() as spool:
        staged = stage(parts, spool, _LATEST)
        _require_times(staged)
        if source is None and not any(named for named, _ in staged.origins):
            source = _UNNAMED_SOURCE
        streams = defaultdict(list)
        for lot in divide(staged, source, detector, None):
            streams[lot.stream].append(lot.rows)
        logs = [_log(staged, name, np.concatenate(streams[name])) for name in sorted(streams)]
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


def _log(staged: Staged, name: StreamName, rows: Rows) -> ScoreLog:
    time = _times(staged, name, rows)
    order = np.lexsort((rows, time))
    rows, time = rows[order], time[order]
    group, first = _groups_and_firsts(staged, rows)
    if repeats := int(np.count_nonzero(~first)):
        staged.notes.append(f"{name}: left out {counted(repeats, 'score')} whose id came before.")
    rows = rows[first]
    # Adding zero turns -0.0 into 0.0, as the API does.
    score = staged.rows["score"][rows] + 0.0
    return ScoreLog(name, score, time[first], staged.rows["attack"][rows], group[first])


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
