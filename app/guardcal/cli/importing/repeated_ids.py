"""Finding an id that stands for two different scores, without holding the ids in memory."""

import numpy as np

from guardcal.cli.importing.staging import Rows, Staged
from guardcal.domain.errors import InvalidInputError
from guardcal.files.sheet import quoted

_STEP = 20_000


def check_ids(staged: Staged, rows: Rows) -> None:
    """The service keeps one score for an id, so a column that is not an id would lose the rest."""
    rows = rows[staged.rows["id_hash"][rows] != 0]
    rows = rows[np.argsort(staged.rows["id_hash"][rows], kind="stable")]
    hashes = staged.rows["id_hash"][rows]
    start = 0
    while start < len(rows):
        # A step ends between two hashes, so that equal ids are compared within one.
        end = int(np.searchsorted(hashes, hashes[min(start + _STEP, len(rows)) - 1], "right"))
        same = hashes[start + 1 : end] == hashes[start : end - 1]
        _compare(staged, rows[start:end][np.append(same, False) | np.append(False, same)])
        start = end


def _compare(staged: Staged, suspects: Rows) -> None:
    first: dict[str, tuple[int, object]] = {}
    for start in range(0, len(suspects), _STEP):
        rows = suspects[start : start + _STEP]
        values = staged.rows[rows][["score", "attack"]].tolist()
        for row, details, value in zip(rows.tolist(), staged.details(rows), values, strict=True):
            earlier, expected = first.setdefault(details["id"], (row, value))
            if value != expected:
                raise InvalidInputError(
                    f"{staged.place(row)}: the id {quoted(details['id'])} has another score or "
                    f"label on {staged.place(earlier)}, and only one would count. "
                    "If the column does not identify a score, leave it out with --ignore."
                )
