"""A user's file as columns of scores and what is known about them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from guardcal.domain.batch import NO_TIME
from guardcal.domain.errors import InvalidInputError
from guardcal.files.cells import label_reader, read_name, read_tags, text_reader
from guardcal.files.columns import (
    MAYBE_DETECTOR,
    Role,
    chosen,
    find_roles,
    listed,
    named,
    plain,
    suggests,
)
from guardcal.files.numbers import ScoreColumnParser
from guardcal.files.options import Layout
from guardcal.files.sheet import Sheet, quoted
from guardcal.files.text import open_sheets
from guardcal.files.times import TimeReader, join_date
from guardcal.stats.arrays import Bools, Floats, Ints

Texts = list[str | None]
_IN_EVERY_ROW: tuple[Role, ...] = ("score", "source", "detector", "label")


@dataclass(frozen=True)
class ScoreTable:
    """Parallel columns, in file order. A text is None where the file does not give it."""

    score: Floats
    attack: Bools
    """The label. All false when the file has none."""
    time: Ints
    """Microseconds since 1970, or NO_TIME."""
    line: Ints
    source: Texts
    detector: Texts
    id: Texts
    group: Texts
    tags: list[dict[str, str]]
    columns: dict[Role, str]
    """The roles that the file has, each with its column's name."""
    unit: str
    """What `line` counts: "line", or in a JSON document, "item"."""
    notes: list[str]
    """Sentences for the user on how the file was read."""

    def __len__(self) -> int:
        return len(self.score)


def read_parts(path: Path, layout: Layout, *, skip: Collection[Role] = ()) -> Iterator[ScoreTable]:
    """The file in parts of bounded size. `notes` is complete once the last has been read.

    Roles in `skip` are neither read nor checked.
    """
    reader = _Reader(layout, skip)
    with open_sheets(
        path, layout.encoding, reader.is_score, reader.notes, layout.delimiter
    ) as sheets:
        first = next(sheets, None)
        if first is None:
            raise InvalidInputError("there are no scores in it.")
        yield from map(reader.read, chain([first], sheets))
    reader.notes.insert(0, reader.account())


class _Reader:
    """What the parts of one file share: its columns, and how it writes numbers and dates."""

    def __init__(self, layout: Layout, skip: Collection[Role]) -> None:
        self.layout, self.skip = layout, skip
        self.notes: list[str] = []
        self.names: list[str] = []
        self.roles: dict[Role, list[int]] = {}
        self.tags: dict[str, int] = {}
        self.models: dict[int, str | None] = {}
        self.scores = ScoreColumnParser(layout.decimal)
        self.times = TimeReader(layout.timezone, layout.time_format, self.notes)

    def is_score(self, name: str) -> bool:
        wanted = self.layout.score_column
        if wanted is None or wanted.isdecimal():
            return suggests(name, "score")
        return plain(name) == plain(wanted)

    def read(self, sheet: Sheet) -> ScoreTable:
        if not sheet.names:
            raise InvalidInputError(f"{sheet.unit} {sheet.lines[0]} has no score.")
        sheet = self._aligned(sheet)
        self._refuse_mixed_models(sheet)
        size, text = len(sheet.lines), text_reader(sheet)
        at = {role: columns[0] for role, columns in self.roles.items()}
        nothing: Texts = [None] * size
        score = self.scores.read(sheet, at["score"])
        labels = sheet.convert(at["label"], label_reader(self.layout)) if "label" in at else None
        return ScoreTable(
            score=score,
            attack=np.array(labels or [False] * size, np.bool_),
            time=self._time(sheet),
            line=np.array(sheet.lines, np.int64),
            source=sheet.convert(at["source"], read_name) if "source" in at else nothing,
            detector=sheet.convert(at["detector"], read_name) if "detector" in at else nothing,
            id=sheet.convert(at["id"], text) if "id" in at else nothing,
            group=sheet.convert(at["group"], text) if "group" in at else nothing,
            tags=read_tags(sheet, at.get("tags"), self.tags),
            columns={role: self.names[column] for role, column in at.items()},
            unit=sheet.unit,
            notes=self.notes,
        )

    def _aligned(self, sheet: Sheet) -> Sheet:
        """JSON records need not share their keys, so a later sheet may add columns or lack some."""
        known = set(self.names)
        if added := [name for name in sheet.names if name not in known]:
            self._assign(self.names + added)
        if sheet.names == self.names:
            return sheet
        own, blank = dict(zip(sheet.names, sheet.columns, strict=True)), [""] * len(sheet.lines)
        return replace(sheet, names=self.names, columns=[own.get(n, blank) for n in self.names])

    def _assign(self, names: list[str]) -> None:
        roles = find_roles(names, self.layout, self.skip)
        for role in _IN_EVERY_ROW:
            if self.names and roles.get(role) != self.roles.get(role):
                raise InvalidInputError(
                    f"the first records have no {quoted(names[roles[role][0]])}, but later ones "
                    "do. Fill it in, or leave it out with --ignore."
                )
        self.names, self.roles = names, roles
        self.tags = {name: chosen(names, name, "--tag") for name in self.layout.tag or ()}
        ignored = {i for name in self.layout.ignore or () for i in named(names, name)}
        settled = ignored | self._used()
        self.models = {
            i: self.models.get(i)
            for i, name in enumerate(names)
            if plain(name) in MAYBE_DETECTOR and i not in settled and "detector" not in roles
        }

    def _used(self) -> set[int]:
        return {i for columns in self.roles.values() for i in columns} | set(self.tags.values())

    def _refuse_mixed_models(self, sheet: Sheet) -> None:
        """A `model` may be the guarded LLM or the detector, and detectors must not be pooled."""
        for column, first in self.models.items():
            for row, cell in enumerate(map(str.strip, sheet.columns[column])):
                first = self.models[column] = first or cell
                if cell and cell != first:
                    name = quoted(self.names[column])
                    reason = (
                        f"differs from {quoted(first)} above it. If these are detectors, pass "
                        f"--detector-column {name}; if not, --ignore {name} or --tag {name}."
                    )
                    raise sheet.refusal(row, column, reason)

    def _time(self, sheet: Sheet) -> Ints:
        match self.roles.get("time"):
            case [column]:
                return self.times.read(sheet, column)
            case [date, clock]:
                joined = list(map(join_date, sheet.columns[date], sheet.columns[clock]))
                both = replace(sheet, names=[sheet.names[date]], columns=[joined])
                return self.times.read(both, 0)
        return np.full(len(sheet.lines), NO_TIME)

    def account(self) -> str:
        used = self._used()
        unused = [name for i, name in enumerate(self.names) if i not in used and name.strip()]
        parts = [
            f"{role} from {' and '.join(quoted(self.names[i]) for i in columns)}"
            for role, columns in self.roles.items()
        ]
        parts += [f"a tag from {quoted(self.names[i])}" for i in self.tags.values()]
        return f"Read {', '.join(parts)}." + (f" Not used: {listed(unused)}." if unused else "")
