"""One detector's scores, as the audits take them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from guardcal.domain.scores import NO_GROUP
from guardcal.stats.arrays import Floats, Ints

Seed = Annotated[int, Field(ge=0, lt=2**63, description="The same seed gives the same answer.")]


@dataclass(frozen=True)
class LabelledRisks:
    """Risks: scores, negated under `flag: below`, so that high is always risky."""

    benign: Floats
    attacks: Floats
    attack_groups: Ints
    """Equal for the attacks of one group, across sources too; NO_GROUP for one that has none."""

    def groups(self) -> Ints:
        """The attacks' groups numbered from 0, with each ungrouped attack alone in its own."""
        alone = self.attack_groups == NO_GROUP
        names, numbers = np.unique(self.attack_groups[~alone], return_inverse=True)
        groups = np.empty(len(alone), np.int64)
        groups[~alone] = numbers
        groups[alone] = len(names) + np.arange(np.count_nonzero(alone))
        return groups

    def group_count(self) -> int:
        return int(self.groups().max(initial=-1)) + 1


def pool(samples: Iterable[LabelledRisks]) -> LabelledRisks:
    columns = zip(*(vars(sample).values() for sample in samples), strict=True)
    return LabelledRisks(*(np.concatenate(parts) for parts in columns))
