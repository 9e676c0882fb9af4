"""Which rows go to which stream, given the file's columns and the flags."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from guardcal.cli.importing.checks import name_fault
from guardcal.cli.importing.repeated_ids import check_ids
from guardcal.cli.importing.staging import Rows, Staged
from guardcal.domain.batch import NO_TIME
from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import DEFAULT_DETECTOR, StreamName
from guardcal.domain.scores import Label
from guardcal.files.columns import listed
from guardcal.files.sheet import quoted
from guardcal.text.numbers import counted


@dataclass(frozen=True)
class MemberRows:
    """Where a panel's scores are: a row for each request, and a column for each name."""

    names: tuple[str, ...]
    rows: Rows


@dataclass(frozen=True)
class StreamRows:
    """A lot: one stream's scores of one label, in file order."""

    stream: StreamName
    label: Label
    rows: Rows
    """For a panel, each request's first score, which gives it its time, id, group and tags."""
    members: MemberRows | None = None


def divide(
    staged: Staged, source: str | None, detector: str | None, label: Label | None
) -> list[StreamRows]:
    """The file's lots. What the flags did to its columns is added to `staged.notes`."""
    kept = dict(enumerate(staged.origins))
    if detector is not None:
        chosen = _choose_detector(_names(d for _, d in kept.values()), detector, staged.notes)
        kept = {i: (s, detector) for i, (s, d) in kept.items() if d == chosen or not chosen}
    if source is not None:
        chosen = _choose_source(_names(s for s, _ in kept.values()), source, staged.notes)
        kept = {i: (source, d) for i, (s, d) in kept.items() if s == chosen or not chosen}
    origins = defaultdict(list)
    for origin, (own_source, own_detector) in kept.items():
        if own_source is None:
            raise InvalidInputError("no column names the source. Name it with --source.")
        origins[StreamName(own_source, own_detector or DEFAULT_DETECTOR)].append(origin)
    lots = []
    for stream, rows in _rows_by_stream(staged, origins).items():
        _check_names(staged, stream, rows)
        check_ids(staged, rows)
        lots += _by_label(staged, stream, rows, label)
    if not lots:
        raise InvalidInputError(
            f"no score is labelled {label}. To relabel them, --ignore the column."
        )
    if label and staged.labelled:
        staged.notes.append(f"--label kept only the scores labelled {label}.")
    for lot in lots:
        check_times(staged, lot)
    return lots


def _names(cells: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, cells)))


def _choose_detector(names: list[str], wanted: str, notes: list[str]) -> str | None:
    """Scores of different detectors are on different scales, so they are never pooled."""
    if len(names) > 1 and wanted not in names:
        raise InvalidInputError(
            f"--detector {quoted(wanted)} is not one of its {len(names)} detectors, "
            f"{listed(names)}. Choose one, or leave the flag out for a stream each."
        )
    if len(names) > 1:
        notes.append(f"--detector kept {quoted(wanted)}, one of the file's {len(names)} detectors.")
        return wanted
    if names and names != [wanted]:
        notes.append(f"--detector renamed {listed(names)} to {quoted(wanted)}.")
    return None


def _choose_source(names: list[str], wanted: str, notes: list[str]) -> str | None:
    if len(names) > 1 and wanted in names:
        notes.append(f"--source kept {quoted(wanted)}, one of the file's {len(names)} sources.")
        return wanted
    if len(names) > 1:
        notes.append(
            f"--source pooled {counted(len(names), 'source')} ({listed(names)}) as "
            f"{quoted(wanted)}. Its threshold speaks for the mixture, not for each of them."
        )
    elif names and names != [wanted]:
        notes.append(f"--source renamed {listed(names)} to {quoted(wanted)}.")
    return None


def _rows_by_stream(staged: Staged, origins: dict[StreamName, list[int]]) -> dict[StreamName, Rows]:
    stream_of = np.full(len(staged.origins), len(origins), np.uint16)
    for number, own in enumerate(origins.values()):
        stream_of[own] = number
    streams = stream_of[staged.rows["origin"]]
    ends = np.cumsum(np.bincount(streams, minlength=len(origins) + 1))
    rows = np.split(np.argsort(streams, kind="stable").astype(np.int32), ends[:-1])
    return dict(zip(origins, rows[:-1], strict=True))


def _by_label(
    staged: Staged, stream: StreamName, rows: Rows, label: Label | None
) -> list[StreamRows]:
    if not staged.labelled:
        return [StreamRows(stream, label or "benign", rows)]
    attack = staged.rows["attack"][rows]
    lots = [StreamRows(stream, "benign", rows[~attack]), StreamRows(stream, "attack", rows[attack])]
    return [lot for lot in lots if len(lot.rows) and label in (None, lot.label)]


def _check_names(staged: Staged, stream: StreamName, rows: Rows) -> None:
    for role, name in (("source", stream.source), ("detector", stream.detector)):
        if fault := name_fault(role, name):
            raise InvalidInputError(
                f"{staged.place(rows[0])}: {fault}. Correct it, or name the {role} with --{role}."
            )


def check_times(staged: Staged, lot: StreamRows) -> None:
    """A score with no time counts as arriving now, which would make backfill of the rest."""
    missing = staged.rows["time"][lot.rows] == NO_TIME
    if lot.label == "benign" and missing.any() and not missing.all():
        raise InvalidInputError(
            f"{staged.place(lot.rows[missing.argmax()])} has no time, but "
            f"{staged.place(lot.rows[missing.argmin()])} has one. "
            "Fill it in, or leave the times out with --ignore."
        )
