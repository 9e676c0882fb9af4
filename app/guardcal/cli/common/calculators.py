"""What the commands that need no server share: checking their flags and printing an answer."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypeVar

from guardcal.cli.common.output import print_json, say
from guardcal.domain.errors import InvalidInputError
from guardcal.text.percent_hint import percent_hint

if TYPE_CHECKING:
    from guardcal.domain.analysis.questions import Question

Q = TypeVar("Q", bound="Question")


def ask(question: type[Q], **flags: object) -> Q:
    """The question, or an error that names the flag."""
    from pydantic import ValidationError

    try:
        return question(**flags)
    except ValidationError as error:
        fault = error.errors()[0]
        name, value = str(fault["loc"][0]).replace("_", "-"), fault["input"]
        message, hint = fault["msg"].removeprefix("Input "), percent_hint(fault)
        raise InvalidInputError(f"{name} is {value}; it {message}.{hint}") from error


def answer(result: Any, as_json: bool) -> None:
    if as_json:
        print_json(asdict(result))
    else:
        say(result.statement)
