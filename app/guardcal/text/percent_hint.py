"""Advice for someone who gave a percentage where a fraction is wanted."""

import re
from collections.abc import Mapping
from typing import Any

_NUMBER = re.compile(r"(\d{1,2}(?:\.\d{1,9})?) ?(%?)", re.ASCII)


def percent_hint(fault: Mapping[str, Any]) -> str:
    """A sentence to add to one of pydantic's faults, or nothing.

    >>> percent_hint({"type": "less_than", "input": 5, "ctx": {"lt": 1}})
    ' For 5%, write 0.05.'
    """
    given, limits = fault.get("input"), fault.get("ctx", {})
    if not isinstance(given, str | int | float) or not (found := _NUMBER.fullmatch(str(given))):
        return ""
    number = float(found[1])
    if found[2]:
        meant = fault["type"] in ("float_type", "float_parsing")
    else:
        meant = limits.get("lt", 2) <= 1 <= number or limits.get("le", 2) <= 1 < number
    return f" For {number:g}%, write {number / 100:g}." if meant else ""
