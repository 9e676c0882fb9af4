"""Giving each field and parameter of the schema its words from `fields.toml`.

Most replies are the domain's dataclasses, which know nothing of the API, and share many fields.
"""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

EVERYWHERE = "everywhere"


def written() -> dict[tuple[str, str], str]:
    """By a schema's or an operation's name, and the field's. A later table overrides an earlier."""
    tables = tomllib.loads(Path(__file__).with_name("fields.toml").read_text("utf-8"))
    return {
        (owner, field): words
        for owners, table in tables.items()
        for owner in owners.split()
        for field, words in table.items()
    }


def fields_of(schema: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each field and parameter: its owner's name, its own, and its part of the schema."""
    for owner, model in schema["components"]["schemas"].items():
        for name, field in model.get("properties", {}).items():
            yield owner, name, field
    for path in schema["paths"].values():
        for operation in path.values():
            for parameter in operation.get("parameters", ()):
                yield operation["operationId"], parameter["name"], parameter


def describe_fields(schema: dict[str, Any]) -> None:
    known = written()
    for owner, name, field in fields_of(schema):
        if words := known.get((owner, name)) or known.get((EVERYWHERE, name)):
            field.setdefault("description", words)
