"""`--panel`: the scores that a file's detectors gave one request, put side by side."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from guardcal.cli.importing.staging import Rows, Staged
from guardcal.cli.importing.streams import MemberRows, StreamRows, check_times
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import StreamName
from guardcal.domain.panels import MAX_MEMBERS, detector_of
from guardcal.files.columns import listed
from guardcal.files.sheet import quoted
from guardcal.text.numbers import counted

_ABSENT = -1


def as_panel(
    staged: Staged, lots: Sequence[StreamRows], panel: str, skip_incomplete: bool
) -> list[StreamRows]:
    """From a lot for each detector to a lot of requests, for each source and label."""
    names = tuple(sorted({lot.stream.detector for lot in lots}))
    if not 2 <= len(names) <= MAX_MEMBERS:
        raise InvalidInputError(
            f"--panel takes from 2 to {MAX_MEMBERS} detectors, and found {len(names):,}: "
            f"{listed(names)}. Name a --score-column for each, or a --detector-column."
        )
    by_source = defaultdict(list)
    for lot in lots:
        by_source[lot.stream.source].append(lot)
    joined, skipped = [], 0
    for source, own in by_source.items():
        table = _side_by_side(staged, own, names)
        complete = (table != _ABSENT).all(axis=1)
        if not (skip_incomplete or complete.all()):
            raise _incomplete(staged, table[complete.argmin()], names)
        table, skipped = table[complete], skipped + int(np.count_nonzero(~complete))
        _check_labels(staged, table)
        stream = StreamName(source, detector_of(panel))
        attack = staged.rows["attack"][table[:, 0]]
        for label in sorted({lot.label for lot in own}, reverse=True):
            rows = table[attack == (label == "attack")] if staged.labelled else table
            if len(rows):
                joined.append(StreamRows(stream, label, rows.min(axis=1), MemberRows(names, rows)))
    if not joined:
        raise InvalidInputError(
            f"no request has a score from each of {listed(names)}. "
            "Check that --id-column is the same for one request's scores."
        )
    for lot in joined:
        check_times(staged, lot)
    if skipped:
        staged.notes.append(f"Skipped {counted(skipped, 'request')} that lacked a member's score.")
    return joined


def _side_by_side(staged: Staged, lots: Sequence[StreamRows], names: tuple[str, ...]) -> Rows:
    """For each request, in file order, the place of each member's score in `staged`."""
    rows = np.concatenate([lot.rows for lot in lots])
    sizes = [len(lot.rows) for lot in lots]
    member = np.repeat([names.index(lot.stream.detector) for lot in lots], sizes)
    requests, request = np.unique(staged.requests[rows], return_inverse=True)
    table = np.full((len(requests), len(names)), _ABSENT, np.int32)
    table[request, member] = rows
    last = table.max(axis=1)
    ordered: Rows = table[np.lexsort((last, staged.rows["line"][last]))]
    return ordered


def _incomplete(staged: Staged, request: Rows, names: tuple[str, ...]) -> InvalidInputError:
    present = request[request != _ABSENT]
    id = staged.details(present[:1])[0].get("id")
    absent = [name for name, row in zip(names, request, strict=True) if row == _ABSENT]
    return InvalidInputError(
        f"{staged.place(present.min())}: the request{f' {quoted(id)}' if id else ''} has no score "
        f"from {listed(absent)}, and a panel needs every member's. Check that --id-column is the "
        "same for one request's scores, or leave such requests out with --skip-empty."
    )


def _check_labels(staged: Staged, table: Rows) -> None:
    attack = staged.rows["attack"][table]
    if (mixed := (attack != attack[:, :1]).any(axis=1)).any():
        rows, labels = table[mixed.argmax()], attack[mixed.argmax()]
        raise InvalidInputError(
            f"one request is an attack on {staged.place(rows[labels.argmax()])} and benign on "
            f"{staged.place(rows[labels.argmin()])}. A label must be the truth about the request."
        )
