"""Policy rules: overrides for every stream whose name matches a pattern, now or later."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from guardcal.domain.errors import InvalidInputError
from guardcal.domain.names import WILDCARD, StreamName, matches
from guardcal.domain.policy import Layers, Overrides, Policy, check_certifiable, inherit

MAX_RULES = 1_000
"""Every apply is checked whole and kept in its event. Patterns keep real lists far shorter."""


@dataclass(frozen=True)
class PolicyRule:
    source: str
    detector: str
    policy: dict[str, Any]


def rule_name(position: int) -> str:
    """The name of a rule's layer, such as "rule 1" for position 0."""
    return f"rule {position + 1}"


class RuleIndex:
    """Rules in order. Finding a stream's does not try those meant for other tenants."""

    def __init__(self, rules: Iterable[PolicyRule] = ()) -> None:
        self.rules = tuple(rules)
        self._by_prefix = defaultdict[str, list[int]](list)
        for position, rule in enumerate(self.rules):
            self._by_prefix[rule.source.partition(WILDCARD)[0]].append(position)
        self._lengths = {len(prefix) for prefix in self._by_prefix}

    def for_source(self, source: str) -> list[int]:
        """The positions of the rules that match this source, in order."""
        prefixes = {source[:length] for length in self._lengths}
        near = (position for prefix in prefixes for position in self._by_prefix.get(prefix, ()))
        return sorted(p for p in near if matches(source, self.rules[p].source))

    def for_stream(self, name: StreamName) -> tuple[int, ...]:
        near = self.for_source(name.source)
        return tuple(p for p in near if matches(name.detector, self.rules[p].detector))


@dataclass(frozen=True)
class Inheritance:
    """Everything that streams inherit their policy from."""

    service: Overrides
    detectors: Mapping[str, Overrides]
    index: RuleIndex
    panels: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Each panel's weights, by its detector."""

    def layers(self, name: StreamName, own: Overrides) -> Layers:
        rules = {rule_name(p): self.index.rules[p].policy for p in self.index.for_stream(name)}
        detector = self.detectors.get(name.detector, {})
        return {"service": self.service, "detector": detector, **rules, "stream": own}

    def policy(self, name: StreamName, own: Overrides) -> Policy:
        return inherit(*self.layers(name, own).values())

    def check(self, name: StreamName, own: Overrides, whose: str) -> None:
        """Refuse a policy that can never certify, naming the last rule with a part in it."""
        try:
            check_certifiable(self.policy(name, own), whose, self.members(name.detector))
        except InvalidInputError as error:
            if (position := self.last_rule_to_set(name, _CERTIFYING - own.keys())) is None:
                raise
            raise InvalidInputError(f"rules[{position}]: {error}") from None

    def members(self, detector: str) -> int:
        """How many members the panel with this detector has; 0 for a plain detector."""
        return len(self.panels.get(detector, ()))

    def last_rule_to_set(self, name: StreamName, fields: set[str]) -> int | None:
        rules = self.index.rules
        setting = (p for p in self.index.for_stream(name) if fields & rules[p].policy.keys())
        return max(setting, default=None)

    def check_future_streams(self) -> None:
        """Check each rule's source with each detector that it may meet."""
        for name in self._stand_ins():
            self.check(name, {}, f"source {name.source} with detector {name.detector}")

    def _stand_ins(self) -> Iterator[StreamName]:
        """A pattern, read as a name, matches just the patterns that cover all that it does."""
        rules = self.index.rules
        for source in dict.fromkeys(rule.source for rule in rules):
            named = [rules[position].detector for position in self.index.for_source(source)]
            for detector in dict.fromkeys([*named, *self.detectors, *self.panels]):
                yield StreamName(source, detector)


# The fields that `check_certifiable` reads.
_CERTIFYING = {
    "budget",
    "confidence",
    "window_size",
    "flag",
    "loosest_threshold",
    "strictest_threshold",
    "levels",
}


def patterns_that_differ(
    old: Sequence[PolicyRule], new: Sequence[PolicyRule]
) -> set[tuple[str, str]]:
    """Source and detector patterns. A stream that matches none has the same rules in both lists."""
    return {
        (rule.source, rule.detector) for sign, _, rule in compare_rules(old, new) if sign != " "
    }


def compare_rules(
    old: Sequence[PolicyRule], new: Sequence[PolicyRule]
) -> Iterator[tuple[str, int, PolicyRule]]:
    """Each rule with its position, and "-" if it goes, "+" if it comes or " " if it stays."""
    before, after = ([json.dumps(vars(r), sort_keys=True) for r in rules] for rules in (old, new))
    for tag, i1, i2, j1, j2 in SequenceMatcher(None, before, after).get_opcodes():
        if tag != "equal":
            yield from (("-", i, old[i]) for i in range(i1, i2))
        yield from ((" " if tag == "equal" else "+", j, new[j]) for j in range(j1, j2))
