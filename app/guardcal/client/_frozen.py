"""Make a frozen dataclass's instances at the speed of an ordinary one's."""

from collections.abc import Callable
from dataclasses import fields, make_dataclass
from typing import Any, ParamSpec, TypeVar, cast

Fields = ParamSpec("Fields")
Frozen = TypeVar("Frozen")


def quick_constructor(frozen: Callable[Fields, Frozen]) -> Callable[Fields, Frozen]:
    """For a dataclass with slots. Every field must be given.

    A frozen class sets each field through `object.__setattr__`, which would be a third of a check's
    time. This fills in a mutable class with the same slots, which then becomes the frozen one.
    """

    def freeze(draft: Any) -> None:
        draft.__class__ = frozen

    names = [field.name for field in fields(cast(Any, frozen))]
    return make_dataclass("Draft", names, namespace={"__post_init__": freeze}, slots=True)
