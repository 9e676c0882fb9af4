"""A fleet file: YAML 1.2 as JSON values, with the line that each came from."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from guardcal.domain.errors import InvalidInputError

# Aliases can make a small file stand for a huge one. The most rules, with every field, take 20,000.
_MOST_VALUES = 100_000
_HINTS = {
    "alias": ' A pattern that begins with * needs quotes: "*".',
    r"'\t'": " Indent with spaces, not tabs.",
    "single document": " Take out the second `---`.",
}


@dataclass(frozen=True)
class FleetFile:
    path: Path
    sections: dict[str, Any]
    lines: dict[str, int]
    """By place, spelled as in the service's errors: `rules[1].policy.budget`."""

    def locate(self, message: str) -> str:
        """The service's error, with each place in it on a line of its own, after its line here."""
        sections = "|".join(map(re.escape, self.sections))
        place = re.compile(rf"(?:^|(?<=\.) )((?:{sections})(?:[.\[]\S*)?): ")
        return place.sub(lambda m: f"\n{self._where(m[1])}: {m[1]}: ", message).lstrip("\n")

    def _where(self, place: str) -> str:
        """A field that is missing has no line, so it takes that of what should hold it."""
        while place and place not in self.lines:
            place = place[: max(place.rfind("."), place.rfind("["), 0)]
        return f"{self.path}, line {self.lines.get(place, 1)}"


def read_fleet(path: Path, sections: Collection[str]) -> FleetFile:
    """`sections` are the keys that the file may have at its top."""
    lines: dict[str, int] = {}
    try:
        text = path.read_bytes().decode("utf-8-sig")
        root, content = _yaml().compose(text), None
        if isinstance(root, MappingNode):
            _note_lines(root, "", lines)
            content = _with_whole_numbers(_yaml().load(text))
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from None
    except MarkedYAMLError as error:
        raise InvalidInputError(f"{path}, {_syntax_fault(error)}") from None
    except RecursionError:
        raise InvalidInputError(f"{path} is nested too deeply, or refers to itself.") from None
    except (YAMLError, ValueError) as error:
        raise InvalidInputError(f"{path} is not valid YAML in UTF-8: {error}") from None
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}, {error}") from None
    known = " or ".join(f"`{section}:`" for section in sections)
    if not content:
        raise InvalidInputError(
            f"{path}, line 1: expected {known}. For no rules, write `rules: []`."
        )
    for section in content:
        if section not in sections:
            where = f"{path}, line {lines.get(section, 1)}"
            raise InvalidInputError(f"{where}: {section}: is not a section. Expected {known}.")
    return FleetFile(path, content, lines)


def _with_whole_numbers(value: Any) -> Any:
    """People write a size as 1e4, which YAML reads as a float and the service refuses as one."""
    if isinstance(value, dict):
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_whole_numbers, value))
    return (
        int(value) if isinstance(value, float) and value % 1 == 0 and abs(value) < 1e15 else value
    )


def _yaml() -> YAML:
    """The optional C parser reads only YAML 1.1, which takes 1e-3 for text."""
    return YAML(typ="safe", pure=True)


def _syntax_fault(error: MarkedYAMLError) -> str:
    """A bracket or quote left open is noticed only later, so the line where it began is given."""
    line = (error.problem_mark or error.context_mark).line + 1
    problem = str(error.problem).partition(" with value ")[0]
    began = error.context_mark.line + 1 if error.context_mark else line
    context = f", {error.context} from line {began}" if began != line else ""
    hint = next((_HINTS[sign] for sign in _HINTS if sign in f"{error.context} {error.problem}"), "")
    return f"line {line}: {problem}{context}.{hint}"


def _note_lines(node: Node, place: str, lines: dict[str, int]) -> None:
    """Also refuses what YAML can hold and JSON cannot."""
    line = node.start_mark.line + 1
    lines.setdefault(place, line)
    if len(lines) > _MOST_VALUES:
        raise InvalidInputError(f"line {line}: the file holds over {_MOST_VALUES:,} values.")
    if isinstance(node, MappingNode):
        for key, value in node.value:
            if not isinstance(key.value, str):
                raise InvalidInputError(f"line {key.start_mark.line + 1}: a key must be text.")
            inner = f"{place}.{key.value}".removeprefix(".")
            lines[inner] = key.start_mark.line + 1
            _note_lines(value, inner, lines)
    elif isinstance(node, SequenceNode):
        for position, item in enumerate(node.value):
            _note_lines(item, f"{place}[{position}]", lines)
    if not _is_json(node):
        raise InvalidInputError(
            f"line {line}: {place}: must be text, a finite number, true, false or null. "
            "Put text in quotes."
        )


def _is_json(node: Node) -> bool:
    kind = str(node.tag).removeprefix("tag:yaml.org,2002:")
    if kind not in ("float", "int", "bool"):
        return kind in ("map", "seq", "str", "null")
    try:
        return math.isfinite(_yaml().constructor.construct_object(node))
    except (ValueError, LookupError, OverflowError):
        return False
