"""`--weight` and `--flag-below`: what the service would know about a panel's members."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from guardcal.domain.errors import InvalidInputError
from guardcal.domain.panels import Member
from guardcal.domain.policy import Flag
from guardcal.files.columns import listed
from guardcal.files.sheet import quoted


@dataclass(frozen=True)
class MemberFlags:
    weights: dict[str, float]
    below: Sequence[str]
    flag: Flag
    """The risky side for the members that are not in `below`."""

    @classmethod
    def parse(
        cls, panel: str | None, weights: Sequence[str], below: Sequence[str], flag: Flag
    ) -> "MemberFlags":
        if panel is None and (weights or below):
            raise InvalidInputError(
                "--weight and --flag-below are about a panel's members, so they need --panel."
            )
        return cls(dict(map(_weight, weights)), below, flag)

    def members(self, names: Sequence[str]) -> tuple[Member, ...]:
        for option, named in (("--weight", self.weights), ("--flag-below", self.below)):
            if unknown := [name for name in named if name not in names]:
                raise InvalidInputError(
                    f"{option} {quoted(unknown[0])} is not one of its members, {listed(names)}."
                )
        return tuple(
            Member(name, self.weights.get(name, 1.0), "below" if name in self.below else self.flag)
            for name in names
        )


def _weight(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    with suppress(ValueError):
        if name and 0 < float(number) < math.inf:
            return name.strip(), float(number)
    raise InvalidInputError(
        f"--weight takes a member and a number above 0, such as toxicity=2, not {quoted(text)}."
    )
