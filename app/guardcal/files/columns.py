"""Which column plays which part."""

import re
import unicodedata
from collections.abc import Collection
from typing import Literal

from guardcal.domain.errors import InvalidInputError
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
MAYBE_DETECTOR = {"model", "modelname", "classifier", "guardrail", "scanner"}
_SCORE_WORDS = {"score", "probability", "prob", "logit"}


def _words(name: str) -> list[str]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W_]+", name.casefold())


def plain(name: str) -> str:
    """A name without its case, spaces and punctuation: "Observed At" is "observedat"."""
    return "".join(_words(name))


def suggests(name: str, role: Role) -> bool:
    words = _words(re.sub(r"[(\[].*[)\]]\s*$", "", unicodedata.normalize("NFKC", name[:200])))
    if role == "score" and len(words) <= 4 and _SCORE_WORDS.intersection(words):
        return True
    return "".join(words) in _NAMES[role]


def listed(names: Collection[str]) -> str:
    return ", ".join(map(quoted, list(names)[:20])) + (", ..." if len(names) > 20 else "")


def named(names: list[str], wanted: str) -> list[int]:
    """The columns that a flag's value may mean: by name, exact or not, else by position."""
    return (
        [i for i, name in enumerate(names) if name == wanted]
        or [i for i, name in enumerate(names) if plain(name) == plain(wanted)]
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
    """Each role's column; for a time, perhaps two: a date and a time of day."""
    roles: dict[Role, list[int]] = {
        role: [chosen(names, wanted, f"--{role}-column")]
        for role in _NAMES
        if (wanted := getattr(layout, f"{role}_column", None))
    }
    taken = {columns[0] for columns in roles.values()}
    taken |= {column for name in layout.ignore or () for column in named(names, name)}
    free = [i for i in range(len(names)) if i not in taken]
    for role in _NAMES:
        if role not in roles and role not in skip and (found := _by_name(names, free, role)):
            roles[role] = found
    if "score" not in roles and "score" not in skip:
        roles["score"] = _only_column(names, free)
    return {role: columns for role, columns in roles.items() if role not in skip}


def _by_name(names: list[str], free: list[int], role: Role) -> list[int]:
    found = [i for i in free if suggests(names[i], role)]
    found = [i for i in found if plain(names[i]) == _NAMES[role][0]] or found
    if role == "time" and sorted(plain(names[i]) for i in found) == ["date", "time"]:
        return sorted(found, key=lambda i: plain(names[i]))
    if len(found) > 1:
        raise InvalidInputError(
            f"the columns {listed([names[i] for i in found])} could each be the {role}. "
            f"Choose one, by name or position, with --{role}-column."
        )
    return found


def _only_column(names: list[str], free: list[int]) -> list[int]:
    if len(names) == 1 and free and not any(suggests(names[0], role) for role in _NAMES):
        return free
    raise InvalidInputError(
        f"no column is named as the score. The columns are {listed(names)}; "
        "choose one with --score-column."
    )
