"""A user's file as one sample for each detector and source."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import numpy as np

from guardcal.domain.analysis.audits.samples import LabelledRisks, pool
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.policy import Flag, mirror
from guardcal.domain.scores import NO_GROUP
from guardcal.files.columns import listed
from guardcal.files.options import Layout
from guardcal.files.scores import ScoreTable, read_parts

MOST_DETECTORS = 100

_UNNAMED = "default"


def read_samples(
    path: Path, layout: Layout, flag: Flag, only: Collection[str]
) -> tuple[dict[str, dict[str, LabelledRisks]], list[str]]:
    """The samples by detector and then source, and notes on how the file was read."""
    pieces: dict[str, dict[str, list[LabelledRisks]]] = defaultdict(lambda: defaultdict(list))
    groups: dict[str | None, int] = {None: NO_GROUP}
    notes: list[str] = []
    for part in read_parts(path, layout, skip=("id", "time", "tags")):
        notes = part.notes
        for (detector, source), sample in _split(part, flag, groups).items():
            pieces[detector][source].append(sample)
    if unknown := [name for name in only if name not in pieces]:
        raise InvalidInputError(
            f"The file has no detector {listed(unknown)}. It has {listed(pieces)}."
        )
    wanted = only or pieces
    if len(wanted) > MOST_DETECTORS:
        raise InvalidInputError(
            f"The file has {len(pieces):,} detectors, and one audit takes {MOST_DETECTORS}. "
            "Check --detector-column, or choose some with --detector."
        )
    if others := [name for name in pieces if name not in wanted]:
        notes.append(f"--detector left out {listed(others)}.")
    return {d: {s: pool(parts) for s, parts in pieces[d].items()} for d in wanted}, notes


def _split(
    part: ScoreTable, flag: Flag, groups: dict[str | None, int]
) -> dict[tuple[str, str], LabelledRisks]:
    rows = defaultdict(list)
    for row, (detector, source) in enumerate(zip(part.detector, part.source, strict=True)):
        rows[detector or _UNNAMED, source or _UNNAMED].append(row)
    risk = mirror(part.score, flag)
    samples = {}
    for stream, found in rows.items():
        own = np.array(found)
        attacks = own[part.attack[own]]
        numbers = [groups.setdefault(part.group[row], len(groups)) for row in attacks]
        benign = risk[own[~part.attack[own]]]
        samples[stream] = LabelledRisks(benign, risk[attacks], np.array(numbers, np.int64))
    return samples
