"""Refusing JSON whose parsing would take dozens of times its size in memory."""

import re

import numpy as np

from guardcal.domain.errors import TooLargeError
from guardcal.runtime.settings import Settings

MAX_FIELDS = 10_000
"""In one object. Each may become a validation error, and those cost over a kilobyte apiece."""

_FIELDS_PER_SCORE = 8
_MAX_DEPTH = 16
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'"{}[:,'))
_INNERMOST_OBJECT = re.compile(rb"\{:{0,%d}+\}" % MAX_FIELDS)


def check_shape(body: bytes, settings: Settings) -> None:
    max_values = settings.max_scores_per_request * (_FIELDS_PER_SCORE + settings.max_tags)
    many_values = len(body) > max_values and _values_in(body) > max_values
    if not many_values and body.count(b":") <= MAX_FIELDS:
        return
    marks = _punctuation(body)
    if _values_in(marks) > max_values:
        raise TooLargeError(
            "The body holds more values than a request of "
            f"{settings.max_scores_per_request:,} scores could. Send several requests."
        )
    objects = marks.translate(None, b"[,")
    for _ in range(_MAX_DEPTH):
        objects = _INNERMOST_OBJECT.sub(b"", objects)
    if objects.count(b":") > MAX_FIELDS:
        raise TooLargeError(
            f"The body has an object of over {MAX_FIELDS:,} fields, or is nested too deeply."
        )


def _values_in(text: bytes) -> int:
    return text.count(b",") + text.count(b"[") + text.count(b"{")


def _punctuation(body: bytes) -> bytes:
    """The punctuation of a JSON body that lies outside its strings."""
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in body else body
    marks = np.frombuffer(unescaped.translate(None, _NOT_PUNCTUATION), np.uint8)
    quotes = marks == ord('"')
    return bytes(marks[~(np.logical_xor.accumulate(quotes) | quotes)])
