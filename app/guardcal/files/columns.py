"""Deciding which column holds the score, the source, the label and each other role."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Literal

from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import WILDCARD, matches
from guardcal.files.options import Layout
from guardcal.files.sheet import quoted

Role = Literal["score", "source", "detector", "label", "id", "time", "group", "tags"]

# A role's own name comes first, and wins over the others.
_NAMES: dict[Role, tuple[str, ...]] = {
    "score": ("score", "scores", "value"),
    "source": ("source", "trafficsource", "sourcename"),
    "detector": ("detector", "detectorname"),
    "label": ("label", "labels", "truelabel", "groundtruth", "isattack", "class"),
    "id": ("id", "requestid"),
    "time": ("observedat", "time", "timestamp", "datetime", "date", "createdat", "ts"),
    "group": ("group", "groupid"),
    "tags": ("tags",),
}
_SCORE_WORDS = {"score", "probability", "prob", "logit"}
_ABOUT_A_SCORE = {"threshold", "cutoff", "id", "name"}
"""A `score_threshold` is no score."""
_MOST_SCORE_COLUMNS = 100
_STEP = re.compile(r"(?<!\d)\.|\.(?!\d)")
"""A dot between two steps of a path. The one in `llama-3.1` is not."""


class NoScoreColumnError(InvalidInputError):
    """Caught by the reader, which adds the columns that could hold the scores."""


def words_in(name: str) -> list[str]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", name.casefold())


def plain(name: str) -> str:
    """A name without its case, spaces and punctuation: "Observed At" is "observedat"."""
    return "".join(words_in(name))


def suggests(name: str, role: Role) -> bool:
    words = words_in(re.sub(r"[(\[].*[)\]]\s*$", "", unicodedata.normalize("NFKC", name[:200])))
    if role == "score" and len(words) <= 4 and _SCORE_WORDS.intersection(words):
        return words[-1] not in _ABOUT_A_SCORE
    return "".join(words) in _NAMES[role]


def listed(names: Collection[str]) -> str:
    return ", ".join(map(quoted, list(names)[:20])) + (", ..." if len(names) > 20 else "")


def fits(name: str, wanted: str) -> bool:
    """Whether a flag's value, which may be a pattern, means this column."""
    if WILDCARD in wanted:
        return matches(name.strip().casefold(), wanted.casefold())
    return plain(name) == plain(wanted)


def holders(names: Iterable[str]) -> dict[str, None]:
    """The paths that these lie within: `a` and `a.b` for `a.b.c`."""
    return dict.fromkeys(name[: step.start()] for name in names for step in _STEP.finditer(name))


def named(names: list[str], wanted: str) -> list[int]:
    """The columns that a flag's value may mean: by name, exact or not, else by position."""
    return (
        [i for i, name in enumerate(names) if name == wanted]
        or [i for i, name in enumerate(names) if fits(name, wanted)]
        or [i for i in range(len(names)) if wanted == str(i + 1)]
    )


def chosen(names: list[str], wanted: str, flag: str) -> int:
    found = named(names, wanted)
    if len(found) == 1:
        return found[0]
    if found:
        raise InvalidInputError(
            f"{len(found)} columns are called {quoted(wanted)}. "
            f"Choose by position, such as {flag} {found[0] + 1}."
        )
    raise InvalidInputError(
        f"{flag} {quoted(wanted)} is not a column. The columns are {listed(names)}."
    )


def find_roles(names: list[str], layout: Layout, skip: Collection[Role]) -> dict[Role, list[int]]:
    """Each role's column. A time may have two, a date and a time of day; the score, many."""
    wanted = layout.score_column or []
    patterns = [each for each in wanted if WILDCARD in each and each not in names]
    roles: dict[Role, list[int]] = {
        "score": [_score_column(names, each) for each in wanted if each not in patterns]
    }
    for role in _NAMES:
        if role != "score" and (name := getattr(layout, f"{role}_column", None)):
            roles[role] = [chosen(names, name, f"--{role}-column")]
    taken = {column for columns in roles.values() for column in columns}
    taken |= {column for name in layout.ignore or () for column in named(names, name)}
    free = [i for i in range(len(names)) if i not in taken]
    if not wanted:
        roles["score"] = _by_name(names, free, "score") or _only_column(names, free)
    for role in _NAMES:
        if role not in roles and role not in skip and (found := _by_name(names, free, role)):
            roles[role] = found
    for pattern in patterns:
        roles["score"] += _matching(names, [*roles["score"], *free], pattern, layout)
    roles["score"] = list(dict.fromkeys(roles["score"]))
    return {role: columns for role, columns in roles.items() if role not in skip}


def _score_column(names: list[str], wanted: str) -> int:
    if not named(names, wanted):
        raise NoScoreColumnError(f"--score-column {quoted(wanted)} is not a column.")
    return chosen(names, wanted, "--score-column")


def _matching(names: list[str], free: list[int], pattern: str, layout: Layout) -> list[int]:
    """A pattern passes over columns that have another part, so `*` is all the rest."""
    others = {i for name in layout.describing_columns() for i in named(names, name)}
    outer = holders(names)
    found = [
        i
        for i in free
        if fits(names[i], pattern) and names[i].strip() and names[i] not in outer
        if i not in others and not any(suggests(names[i], r) for r in _NAMES if r != "score")
    ]
    if not found:
        raise NoScoreColumnError(f"--score-column {quoted(pattern)} matches no column.")
    if len(found) > _MOST_SCORE_COLUMNS:
        raise NoScoreColumnError(
            f"--score-column {quoted(pattern)} matches {len(found):,} columns, each a detector, "
            f"and may match {_MOST_SCORE_COLUMNS}."
        )
    return found


def detector_names(columns: list[str], wanted: list[str]) -> list[str] | None:
    """Each score column's name, less the steps that all the flags spell out alike.

    None if the flags ask for one column, whose name then says nothing about the detector.

    >>> detector_names(["results.0.hate.value"], ["results.0.*.value"])
    ['hate']
    """
    if len(columns) == 1 and not any(WILDCARD in w and w not in columns for w in wanted):
        return None
    steps = [_STEP.split(each) for each in wanted]
    start, end = _shared_steps(steps), _shared_steps([each[::-1] for each in steps])
    short = [".".join(_STEP.split(name.strip())[start : -end or None]) for name in columns]
    names = short if all(re.search(r"[^\d.]", name) for name in short) else columns
    if len(set(names)) < len(names):
        raise InvalidInputError(f"the score columns {listed(columns)} need a name each.")
    return [name.strip() for name in names]


def _shared_steps(paths: list[list[str]]) -> int:
    alike = [len(set(step)) == 1 and WILDCARD not in step[0] for step in zip(*paths, strict=False)]
    return [*alike, False].index(False)


def _by_name(names: list[str], free: list[int], role: Role) -> list[int]:
    found = [i for i in free if suggests(names[i], role)]
    found = [i for i in found if plain(names[i]) == _NAMES[role][0]] or found
    if role == "time" and sorted(plain(names[i]) for i in found) == ["date", "time"]:
        return sorted(found, key=lambda i: plain(names[i]))
    if len(found) > 1:
        each = " For a detector from each, repeat the flag." if role == "score" else ""
        raise InvalidInputError(
            f"the columns {listed([names[i] for i in found])} could each be the {role}. "
            f"Choose one, by name or position, with --{role}-column.{each}"
        )
    return found


def _only_column(names: list[str], free: list[int]) -> list[int]:
    if len(names) == 1 and free and not any(suggests(names[0], role) for role in _NAMES):
        return free
    raise NoScoreColumnError("no column is named as the score.")
