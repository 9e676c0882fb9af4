"""Turn what a guardrail passes in into what the service accepts."""

import hashlib
import math
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

from ._log import Log

MAX_TEXT = 200
MAX_TAGS = 8
MAX_MEMBERS = 32

_SOURCE = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,127}")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Name(NamedTuple):
    """A stream or a panel of one source."""

    source: str
    scorer: str
    """The detector's name, or the panel's."""
    kind: str = "detector"
    """`detector` or `panel`: the API's name for the field that holds `scorer`."""

    def __str__(self) -> str:
        return f"{self.source} ({'panel ' if self.is_panel else ''}{self.scorer})"

    @property
    def is_panel(self) -> bool:
        return self.kind == "panel"

    def fields(self) -> dict[str, str]:
        return {"source": self.source, self.kind: self.scorer}

    def route(self, leaf: str) -> tuple[str, dict[str, str]]:
        """The path and the query of its own `scores` or `threshold`."""
        if self.is_panel:
            return f"/v1/sources/{self.source}/panels/{self.scorer}/{leaf}", {}
        return f"/v1/sources/{self.source}/{leaf}", {"detector": self.scorer}


def stream_name(source: str, detector: str) -> Name:
    return Name(_plain(source, "source"), _printable(detector, "detector"))


def panel_name(source: str, name: str) -> Name:
    return Name(_plain(source, "source"), _plain(name, "name"), "panel")


def panel_members(names: Iterable[str], what: str) -> list[str]:
    members = [_printable(name, f"{what} must name members, each of which") for name in names]
    if not 0 < len(members) <= MAX_MEMBERS:
        raise ValueError(f"{what} must name 1-{MAX_MEMBERS} members; got {len(members)}")
    return members


def _plain(name: str, what: str) -> str:
    if not (isinstance(name, str) and _SOURCE.fullmatch(name)):
        raise ValueError(
            f"{what} must be 1-128 of A-Z a-z 0-9 . _ : -, starting with a letter or digit; "
            f"got {name!r}"
        )
    return name


def _printable(name: str, what: str) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_TEXT and name.isprintable()):
        raise ValueError(f"{what} must be 1-{MAX_TEXT} printable characters; got {name!r}")
    return name


def direction(flag: Any) -> str:
    if flag not in ("above", "below"):
        raise ValueError(f"flag must be 'above' or 'below'; got {flag!r}")
    return str(flag)


def optional(value: Any, what: str) -> float | None:
    return None if value is None else finite(value, what)


def finite(value: Any, what: str) -> float:
    """A float64. Left as a float32, a score would round the threshold that it is compared with."""
    if type(value) is float and math.isfinite(value):
        return value
    if hasattr(value, "item"):  # NumPy and torch; float() would hide that one is a boolean.
        value = value.item()
    if isinstance(value, bool) or not hasattr(value, "__float__"):
        raise TypeError(f"{what} must be a number; got {type(value).__name__}")
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"{what} must be finite; got {number}")
    return number


def positive(value: float, what: str) -> float:
    number = finite(value, what)
    if number <= 0:
        raise ValueError(f"{what} must be above 0; got {value}")
    return number


def storable(value: object, log: Log) -> str | None:
    """An id, group or tag that the service will take.

    These often come from end users, and one that it refused would take its whole batch with it.
    A digest keeps equal values equal and different ones apart.
    """
    if value is None:
        return None
    text = str(value)
    if len(text) <= MAX_TEXT and not _UNSTORABLE.search(text):
        return text or None
    log.problem(
        "text",
        f"An id, group or tag is over {MAX_TEXT} characters, or holds NUL or a lone surrogate. "
        "Such values are posted as their SHA-256 digest.",
    )
    return "sha256:" + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def storable_tags(tags: Mapping[str, object], log: Log) -> dict[str, str]:
    if len(tags) > MAX_TAGS:
        log.problem("tags", f"A score has {len(tags)} tags. Only the first {MAX_TAGS} are posted.")
    return {
        name: text
        for key, value in islice(tags.items(), MAX_TAGS)
        if (name := storable(key, log)) and (text := storable(value, log))
    }
