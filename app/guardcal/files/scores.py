"""A user's file as columns of scores and what is known about them."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from guardcal.domain.batch import NO_TIME
from guardcal.domain.errors import InvalidInputError
from guardcal.files.cells import label_reader, read_name, read_tags, text_reader
from guardcal.files.columns import (
    NoScoreColumnError,
    Role,
    chosen,
    detector_names,
    find_roles,
    fits,
    holders,
    listed,
    named,
    suggests,
)
from guardcal.files.mixed_detectors import ClassesCheck, MixtureCheck
from guardcal.files.mixed_scores import PopulationCheck
from guardcal.files.numbers import ScoreColumnParser, has_score, looks_numeric
from guardcal.files.opening import open_sheets
from guardcal.files.options import Layout
from guardcal.files.paths import paths_within, what_would_work, with_paths
from guardcal.files.placeholder_scores import PlaceholderCheck
from guardcal.files.row_filter import RowFilter
from guardcal.files.sheet import Sheet, quoted
from guardcal.files.times import TimeReader, join_date
from guardcal.stats.arrays import Bools, Floats, Ints
from guardcal.text.numbers import counted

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
    row: Ints
    """Counts the rows that were read. The scores in one row's several columns share it."""
    source: Texts
    detector: Texts
    id: Texts
    group: Texts
    tags: list[dict[str, str]]
    columns: dict[Role, str]
    """The roles that the file has, each with its column's name."""
    unit: str
    """What `line` counts: "line", "row", or in a JSON document, "item"."""
    notes: list[str]
    """Sentences for the user on how the file was read."""

    def __len__(self) -> int:
        return len(self.score)

    def only(self, rows: Bools) -> "ScoreTable":
        if rows.all():
            return self
        columns: dict[str, Any] = {
            name: cells[rows] if isinstance(cells, np.ndarray) else list(compress(cells, rows))
            for name, cells in vars(self).items()
            if name not in ("columns", "unit", "notes")
        }
        return replace(self, **columns)


def read_parts(path: Path, layout: Layout, *, skip: Collection[Role] = ()) -> Iterator[ScoreTable]:
    """The file in parts of bounded size. `notes` is complete once the last has been read.

    With several columns of scores, a part holds one of them. Roles in `skip` are neither read nor
    checked. The last checks need the whole file, so act on no part before the end.
    """
    reader = _Reader(layout, skip)
    with open_sheets(path, layout, reader.is_score, reader.notes) as sheets:
        for sheet in sheets:
            yield from reader.read(sheet)
        reader.finish()


class _Reader:
    """What the parts of one file share: its columns, and how it writes numbers and dates."""

    def __init__(self, layout: Layout, skip: Collection[Role]) -> None:
        self.layout, self.skip = layout, skip
        self.wanted = layout.score_column or []
        self.notes: list[str] = []
        self.names: list[str] = []
        self.roles: dict[Role, list[int]] = {}
        self.tags: dict[str, int] = {}
        self.rows = 0
        self.empty: Counter[str] = Counter()
        self.filter, self.mixture = RowFilter(layout.where or ()), MixtureCheck()
        self.placeholders, self.populations = PlaceholderCheck(), PopulationCheck()
        self.classes = ClassesCheck()
        self.scores = ScoreColumnParser(layout.decimal)
        self.times = TimeReader(layout.timezone, layout.time_format, self.notes)

    def is_score(self, name: str) -> bool:
        if all(map(str.isdecimal, self.wanted)):
            return suggests(name, "score")
        return any(fits(name, wanted) for wanted in self.wanted) and not looks_numeric(name)

    def read(self, sheet: Sheet) -> Iterator[ScoreTable]:
        if not (sheet.names or self.names):
            raise InvalidInputError(f"{sheet.unit} {sheet.lines[0]} has no score.")
        sheet = with_paths(sheet, [*self.wanted, *self.layout.describing_columns()])
        sheet = self.filter.apply(self._aligned(sheet))
        columns = self.roles["score"]
        filled = np.array([self._filled(sheet, column) for column in columns])
        scored = np.asarray(filled.any(axis=0))
        sheet, filled = sheet.only(scored), filled[:, scored]
        if not sheet.lines:
            return
        if "detector" not in self.roles:
            self.mixture.check_names(sheet, self._spare())
        scores = [
            self._scores(sheet.only(rows), i) for i, rows in zip(columns, filled, strict=True)
        ]
        table = self._described(sheet)
        self._watch_for_mixture(sheet, table)
        names = detector_names([self.names[column] for column in columns], self.wanted)
        for place, (score, rows) in enumerate(zip(scores, filled, strict=True)):
            part = replace(table.only(rows), score=score)
            if names:
                own = [f"{d}/{names[place]}" if d else names[place] for d in part.detector]
                part = replace(part, detector=list(own))
            if len(part):
                self._watch_scores(sheet, rows, part)
                yield part

    def _scores(self, sheet: Sheet, column: int) -> Floats:
        try:
            return self.scores.read(sheet, column)
        except InvalidInputError as error:
            if advice := paths_within(sheet, column):
                raise InvalidInputError(advice) from error
            if self.names[column] in self.wanted or len(self.roles["score"]) < 2:
                raise
            raise InvalidInputError(
                f"{error} If this column holds no scores, --ignore it."
            ) from error

    def _filled(self, sheet: Sheet, column: int) -> Bools:
        if not self.layout.skip_empty:
            return np.ones(len(sheet.lines), np.bool_)
        filled = has_score(sheet.columns[column])
        self.empty[self.names[column]] += int(np.count_nonzero(~filled))
        return filled

    def _described(self, sheet: Sheet) -> ScoreTable:
        """The rows' labels, times, names and tags. Their scores are left as zeros."""
        size, text = len(sheet.lines), text_reader(sheet)
        at = {role: columns[0] for role, columns in self.roles.items()}
        nothing: Texts = [None] * size
        labels = sheet.convert(at["label"], label_reader(self.layout)) if "label" in at else None
        self.rows += size
        return ScoreTable(
            score=np.zeros(size),
            attack=np.array(labels or [False] * size, np.bool_),
            time=self._time(sheet),
            line=np.array(sheet.lines, np.int64),
            row=np.arange(self.rows - size, self.rows),
            source=sheet.convert(at["source"], read_name) if "source" in at else nothing,
            detector=sheet.convert(at["detector"], read_name) if "detector" in at else nothing,
            id=sheet.convert(at["id"], text) if "id" in at else nothing,
            group=sheet.convert(at["group"], text) if "group" in at else nothing,
            tags=read_tags(sheet, at.get("tags"), self.tags),
            columns={role: self.names[column] for role, column in at.items()},
            unit=sheet.unit,
            notes=self.notes,
        )

    def _watch_for_mixture(self, sheet: Sheet, table: ScoreTable) -> None:
        """Among benign rows only: a suite may well try each case under several attacks."""
        if (spare := self._spare()) and not table.attack.all():
            streams = list(compress(zip(table.source, table.detector, strict=True), ~table.attack))
            self.mixture.watch(sheet.only(~table.attack), spare, streams)

    def _watch_scores(self, sheet: Sheet, rows: Bools, part: ScoreTable) -> None:
        """`rows` are those of the sheet that `part` holds."""
        self.placeholders.watch(part.detector, part.score)
        self.classes.watch(part.line, part.detector, part.score)
        if spare := self.mixture.few_valued(self._spare()):
            benign = part.only(~part.attack)
            narrow = replace(sheet, columns=[sheet.columns[i] for i in spare])
            cells = narrow.only(rows).only(~part.attack).columns
            streams = list(zip(benign.source, benign.detector, strict=True))
            names = [self.names[i] for i in spare]
            self.populations.watch(benign.score, streams, dict(zip(names, cells, strict=True)))

    def _aligned(self, sheet: Sheet) -> Sheet:
        """JSON records need not share their keys, so a later sheet may add columns or lack some."""
        known = set(self.names)
        if added := [name for name in sheet.names if name not in known]:
            try:
                self._assign(self.names + added)
            except NoScoreColumnError as error:
                raise InvalidInputError(f"{error} {what_would_work(sheet)}") from error
        if sheet.names == self.names:
            return sheet
        own, blank = dict(zip(sheet.names, sheet.columns, strict=True)), [""] * len(sheet.lines)
        return replace(sheet, names=self.names, columns=[own.get(n, blank) for n in self.names])

    def _assign(self, names: list[str]) -> None:
        roles = find_roles(names, self.layout, self.skip)
        for role in _IN_EVERY_ROW if self.names else ():
            for column in set(roles.get(role, ())) - set(self.roles.get(role, ())):
                if role != "score" or not (self.wanted and self.layout.skip_empty):
                    raise InvalidInputError(
                        f"the first records have no {quoted(names[column])}, but later ones "
                        "do. Fill it in, or leave it out with --ignore."
                    )
                self.empty[names[column]] += self.filter.kept
        self.names, self.roles = names, roles
        self.tags = {name: chosen(names, name, "--tag") for name in self.layout.tag or ()}

    def _used(self) -> set[int]:
        return {i for columns in self.roles.values() for i in columns} | set(self.tags.values())

    def _spare(self) -> list[int]:
        """The columns that have no part, and of which the user has said nothing."""
        ignored = {i for name in self.layout.ignore or () for i in named(self.names, name)}
        return sorted(set(range(len(self.names))) - ignored - self._used())

    def _time(self, sheet: Sheet) -> Ints:
        match self.roles.get("time"):
            case [column]:
                return self.times.read(sheet, column)
            case [date, clock]:
                joined = list(map(join_date, sheet.columns[date], sheet.columns[clock]))
                both = replace(sheet, names=[sheet.names[date]], columns=[joined])
                return self.times.read(both, 0)
        return np.full(len(sheet.lines), NO_TIME)

    def finish(self) -> None:
        if not self.names:
            raise InvalidInputError("there are no scores in it.")
        self.notes += self.filter.account()
        self.notes += [
            f"Skipped {counted(count, 'row')} with no score in {quoted(name)}."
            for name, count in self.empty.items()
            if count
        ]
        if not self.rows:
            raise InvalidInputError(f"there are no scores in it. {' '.join(self.notes)}")
        self.mixture.conclude()
        self.classes.conclude()
        self.notes += self.populations.conclude("label" in {*self.roles, *self.skip})
        self.notes += self.placeholders.notes()
        self.notes.insert(0, self._account())

    def _account(self) -> str:
        used = {self.names[i] for i in self._used()}
        used |= {self.names[i] for name in self.filter.wanted for i in named(self.names, name)}
        used |= set(holders(used))
        unused = [name for name in self.names if name not in used and name.strip()]
        parts = []
        for role, columns in self.roles.items():
            names = [self.names[i] for i in columns]
            if role == "score" and len(names) > 1:
                parts.append(f"a detector's scores from each of {listed(names)}")
            else:
                parts.append(f"{role} from {' and '.join(map(quoted, names))}")
        parts += [f"a tag from {quoted(self.names[i])}" for i in self.tags.values()]
        return f"Read {', '.join(parts)}." + (f" Not used: {listed(unused)}." if unused else "")
