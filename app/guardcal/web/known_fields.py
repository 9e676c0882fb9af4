"""The fields that a body may have at some place, for the error about one that it may not."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from pydantic import TypeAdapter

_Schema = dict[str, Any]


def known_fields(body: Any, place: Sequence[str | int]) -> list[str]:
    """`body` is the type that was validated, and `place` leads from it to an object."""
    root = _schema_of(body)
    here = list(_alternatives(root, root))
    for step in place:
        here = [each for node in here for each in _alternatives(_inside(node, step), root)]
    return list(dict.fromkeys(name for node in here for name in node.get("properties", ())))


@cache
def _schema_of(body: Any) -> _Schema:
    return TypeAdapter(body).json_schema()


def _alternatives(node: _Schema, root: _Schema) -> Iterator[_Schema]:
    for each in node.get("anyOf", [node]):
        yield root["$defs"][each["$ref"].rpartition("/")[2]] if "$ref" in each else each


def _inside(node: _Schema, step: str | int) -> _Schema:
    """A field of an object, an item of a list, or a value of a mapping."""
    candidates = (
        node.get("properties", {}).get(step),
        node.get("items"),
        node.get("additionalProperties"),
        *node.get("patternProperties", {}).values(),
    )
    return next((each for each in candidates if isinstance(each, dict)), {})
