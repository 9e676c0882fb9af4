"""What users may call things. The API and the file reader validate with these same types."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

DEFAULT_DETECTOR = "default"
WILDCARD = "*"

SOURCE_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$"
SOURCE_GLOB_PATTERN = r"^[A-Za-z0-9*][A-Za-z0-9._:*-]{0,127}$"
SHORT_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
NO_NUL_PATTERN = r"^[^\x00]*$"

PATTERN_MEANINGS = {
    SOURCE_PATTERN: (
        "must be 1-128 of the English letters, digits, dots, underscores, colons and hyphens, "
        "and start with a letter or digit"
    ),
    SOURCE_GLOB_PATTERN: "must be a source name, in which * stands for any characters",
    SHORT_NAME_PATTERN: (
        "must be 1-64 of the English letters, digits, dots, underscores and hyphens, "
        "and start with a letter or digit"
    ),
    NO_NUL_PATTERN: "must not contain NUL",
}


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must hold printable characters only")
    return text


SourceName = Annotated[str, StringConstraints(pattern=SOURCE_PATTERN)]
SourceGlob = Annotated[str, StringConstraints(pattern=SOURCE_GLOB_PATTERN)]
PrintableName = Annotated[
    str, StringConstraints(min_length=1, max_length=200), AfterValidator(_printable)
]
DetectorName = PrintableName
ShortName = Annotated[str, StringConstraints(pattern=SHORT_NAME_PATTERN)]
"""The name of a level or a panel."""
Text = Annotated[str, StringConstraints(min_length=1, pattern=NO_NUL_PATTERN)]
"""An id, group or tag. Postgres cannot store NUL. The longest allowed is a setting."""

DEFAULT_MAX_TEXT_LENGTH = 200
DEFAULT_MAX_TAGS = 8
DEFAULT_MAX_CLOCK_SKEW_SECONDS = 300


def matches(name: str, pattern: str) -> bool:
    """Only `*` is special in a pattern: a detector's name may hold `?` or `[`."""
    if WILDCARD not in pattern:
        return name == pattern
    return fnmatchcase(name, as_glob(pattern))


def as_glob(pattern: str) -> str:
    """The same pattern for `fnmatch`, or for SQLite's GLOB."""
    return pattern.replace("[", "[[]").replace("?", "[?]")


@dataclass(frozen=True, order=True)
class StreamName:
    source: str
    detector: str = DEFAULT_DETECTOR

    def __str__(self) -> str:
        if self.detector == DEFAULT_DETECTOR:
            return self.source
        return f"{self.source} ({self.detector})"
