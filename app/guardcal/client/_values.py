"""Turn what a guardrail passes in into what the service accepts."""

import hashlib
import math
import re
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple

from guardcal.client._log import Log

MAX_TEXT = 200
MAX_TAGS = 8

_SOURCE = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,127}")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Name(NamedTuple):
    source: str
    detector: str

    def __str__(self) -> str:
        return f"{self.source} ({self.detector})"


def stream_name(source: str, detector: str) -> Name:
    if not (isinstance(source, str) and _SOURCE.fullmatch(source)):
        raise ValueError(
            "source must be 1-128 of A-Z a-z 0-9 . _ : -, starting with a letter or digit; "
            f"got {source!r}"
        )
    if not (isinstance(detector, str) and 0 < len(detector) <= MAX_TEXT and detector.isprintable()):
        raise ValueError(f"detector must be 1-{MAX_TEXT} printable characters; got {detector!r}")
    return Name(source, detector)


def finite(value: Any, what: str) -> float:
    """A float64. Left as a float32, a score would round the threshold that it is compared with."""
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
