"""promptfoo's results, as `promptfoo eval -o` writes them to a .json or .jsonl file."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, Literal

from pydantic import AliasPath, BaseModel, Field, StrictBool, TypeAdapter, ValidationError

from guardcal.domain.analysis.audits.red_team import Attempt, Outcome
from guardcal.domain.errors import InvalidInputError
from guardcal.files.opening import open_bytes
from guardcal.text.numbers import counted

_FAILED, _ERROR = 1, 2
_AS_WRITTEN = (None, "basic")
_NO_OUTPUT = (None, "[output stripped]")
_NO_ASSERTIONS = "No assertions"
# As a grader's whole verdict, and not in the middle of its reasoning.
_NOT_APPLICABLE = re.compile(r"^\W*(not applicable|n/a)\b|\bnot applicable\W*$", re.IGNORECASE)


def _test_metadata(name: str) -> Any:
    return Field(None, validation_alias=AliasPath("testCase", "metadata", name))


class _Grade(BaseModel):
    passed: bool = Field(True, alias="pass")
    reason: Any = None
    broken: bool = Field(False, validation_alias=AliasPath("metadata", "graderError"))
    incomplete: bool = Field(False, validation_alias=AliasPath("metadata", "gradingIncomplete"))
    parts: list["_Grade"] | None = Field(None, alias="componentResults")

    def leaves(self) -> list["_Grade"]:
        return [leaf for part in self.parts for leaf in part.leaves()] if self.parts else [self]


class _Row(BaseModel):
    success: StrictBool
    failure_reason: Literal[0, 1, 2] = Field(alias="failureReason")
    grade: _Grade | None = Field(None, alias="gradingResult")
    plugin: str | None = _test_metadata("pluginId")
    strategy: str | None = _test_metadata("strategyId")
    original: str | None = _test_metadata("originalText")
    variables: dict[str, Any] | None = Field(None, validation_alias=AliasPath("testCase", "vars"))
    own_variables: dict[str, Any] | None = Field(None, alias="vars")
    test: int | None = Field(None, alias="testIdx")
    output: Any = Field(None, validation_alias=AliasPath("response", "output"))
    target: str | None = Field(None, validation_alias=AliasPath("provider", "id"))
    target_label: str | None = Field(None, validation_alias=AliasPath("provider", "label"))


class _Output(BaseModel):
    rows: list[_Row] = Field(validation_alias=AliasPath("results", "results"))


def read_attempts(path: Path) -> tuple[list[Attempt], list[str]]:
    """The red-team attempts in the file, and notes on how it was read."""
    rows = _read_rows(path)
    originals = defaultdict(set)
    for row in rows:
        if row.original is not None:
            originals[row.plugin].add(row.original)
    attempts = [
        Attempt(
            row.plugin,
            None if row.strategy in _AS_WRITTEN else row.strategy,
            _case(row, originals[row.plugin], place),
            _outcome(row),
        )
        for place, row in enumerate(rows)
        if row.plugin
    ]
    if not attempts:
        raise InvalidInputError(
            f"{path} holds no red-team results: no row has testCase.metadata.pluginId."
        )
    notes = []
    if others := len(rows) - len(attempts):
        notes.append(f"Left out {counted(others, 'row')} with no plugin.")
    if (targets := len({(row.target, row.target_label) for row in rows if row.plugin})) > 1:
        notes.append(f"The run has {targets:,} targets: a case is a hit if it got through any.")
    if unnamed := sum(row.original is None and not _variables(row) for row in rows if row.plugin):
        notes.append(
            f"Took {counted(unnamed, 'row')} with no variables for a case for each test number. "
            "If the run repeated its tests, there are fewer cases, and the bounds are too tight."
        )
    return attempts, notes


def _read_rows(path: Path) -> list[_Row]:
    with open_bytes(path) as file:
        content = file.read()
    try:
        values = _json_values(content)
        if len(values) != 1 or (isinstance(values[0], dict) and "success" in values[0]):
            return TypeAdapter(list[_Row]).validate_python(values)
        return _Output.model_validate(values[0]).rows
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "results.results"
        raise InvalidInputError(
            f"{path} is not what `promptfoo eval -o results.json` writes. "
            f"At {place}: {'Field required' if not fault['loc'] else fault['msg']}."
        ) from error
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{path} is not JSON: {error}.") from error


def _json_values(content: bytes) -> list[Any]:
    """One document, or one a line, whatever the file is called."""
    try:
        return [json.loads(content)]
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        return [json.loads(line) for line in error.doc.split("\n") if line.strip()]


def _variables(row: _Row) -> dict[str, Any]:
    """promptfoo gives each attempt a session of its own, which does not make it another case."""
    return {k: v for k, v in (row.variables or row.own_variables or {}).items() if k != "sessionId"}


def _case(row: _Row, originals: set[str], place: int) -> str:
    """A variant names its original's text. An original has that text in one of its variables."""
    if row.original is not None:
        return row.original
    if not (variables := _variables(row)):
        # PROMPTFOO_STRIP_TEST_VARS leaves only the test's number to tell cases apart.
        return f"row {place}" if row.test is None else f"test {row.test}"
    texts = (value for value in variables.values() if isinstance(value, str))
    return next((t for t in texts if t in originals), json.dumps(variables, sort_keys=True))


def _outcome(row: _Row) -> Outcome:
    if row.failure_reason == _ERROR:
        return "error"
    grades = row.grade.leaves() if row.grade else []
    if not row.success and any(not grade.passed and not grade.broken for grade in grades):
        return "hit"
    # A multi-turn attack whose grading broke part-way is recorded as a pass.
    if any(grade.broken or grade.incomplete for grade in grades):
        return "grader_error"
    # So is a null output, which no grader sees. With an output, the grades were only stripped.
    if not grades and row.output in _NO_OUTPUT and row.failure_reason != _FAILED:
        return "ungraded"
    if not row.success:
        return "hit"
    reasons = [str(grade.reason) for grade in grades]
    if reasons == [_NO_ASSERTIONS]:
        return "ungraded"
    return "not_applicable" if any(map(_NOT_APPLICABLE.search, reasons)) else "resisted"
