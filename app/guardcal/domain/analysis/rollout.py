"""Would a new detector be worse than the old one, on any source?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from guardcal.stats.paired import holm, paired_interval, sign_test
from guardcal.text.numbers import counted, exact_percent, first_few

RolloutVerdict = Literal["worse", "better", "inconclusive"]
Change = Literal["higher", "lower", "inconclusive"]

_MOST_NAMED = 20
"""In the statement, which should stay readable. The `worse` field names them all."""


@dataclass(frozen=True)
class PairCounts:
    """Requests that both detectors scored, by which of them flags the request."""

    pairs: int = 0
    only_old: int = 0
    only_new: int = 0
    both: int = 0
    design_effect: float = 1.0
    """Above 1 when the disagreements come in groups, such as one user's messages."""

    @property
    def p_value(self) -> float:
        return sign_test(self.only_old, self.only_new, self.design_effect)


@dataclass(frozen=True)
class SourceCounts:
    source: str
    old_threshold: float
    new_threshold: float
    benign: PairCounts
    attacks: PairCounts


@dataclass(frozen=True)
class PairedRates:
    """`difference` is the new rate less the old. `low` and `high` are for this comparison alone.

    `change` describes the new rate, and allows for every other comparison in the reply.
    """

    pairs: int
    only_old: int
    only_new: int
    both: int
    old_rate: float | None
    new_rate: float | None
    difference: float | None
    low: float
    high: float
    change: Change


@dataclass(frozen=True)
class SourceDiff(PairedRates):
    """The rates are of benign requests flagged. `recall` is null if no attacks pair up."""

    source: str
    old_threshold: float
    new_threshold: float
    recall: PairedRates | None
    verdict: RolloutVerdict


@dataclass(frozen=True)
class NotCompared:
    source: str
    reason: str


@dataclass(frozen=True)
class FleetDiff:
    """`worse` names the sources that would flag more benign requests or catch fewer attacks."""

    old: str
    new: str
    confidence: float
    verdict: RolloutVerdict
    worse: list[str]
    statement: str
    sources: list[SourceDiff]
    not_compared: list[NotCompared]


def judge_rollout(
    old: str,
    new: str,
    counts: Sequence[SourceCounts],
    not_compared: list[NotCompared],
    confidence: float,
) -> FleetDiff:
    tested = {
        (source.source, kind): pairs.p_value
        for source in counts
        for kind, pairs in (("benign", source.benign), ("attacks", source.attacks))
        if pairs.pairs
    }
    shown = dict(zip(tested, holm(list(tested.values()), 1 - confidence).tolist(), strict=True))
    sources = []
    for each in counts:
        flags = _rates(each.benign, shown.get((each.source, "benign"), False), confidence)
        recall = _rates(each.attacks, shown.get((each.source, "attacks"), False), confidence)
        sources.append(
            SourceDiff(
                **vars(flags),
                source=each.source,
                old_threshold=each.old_threshold,
                new_threshold=each.new_threshold,
                recall=recall if recall.pairs else None,
                verdict=_source_verdict(flags, recall),
            )
        )
    worse = [source.source for source in sources if source.verdict == "worse"]
    verdict: RolloutVerdict = "inconclusive"
    if worse:
        verdict = "worse"
    elif any(s.verdict == "better" for s in sources) and not _gaps(sources, not_compared):
        verdict = "better"
    statement = _statement(old, new, verdict, sources, not_compared, confidence)
    return FleetDiff(old, new, confidence, verdict, worse, statement, sources, not_compared)


def _rates(counts: PairCounts, shown: bool, confidence: float) -> PairedRates:
    n, only_old, only_new, both = counts.pairs, counts.only_old, counts.only_new, counts.both
    if not n:
        return PairedRates(0, 0, 0, 0, None, None, None, -1.0, 1.0, "inconclusive")
    low, high = paired_interval(only_old, only_new, n, confidence, counts.design_effect)
    change: Change = "inconclusive" if not shown else "higher" if only_new > only_old else "lower"
    rates = ((both + only_old) / n, (both + only_new) / n, (only_new - only_old) / n)
    return PairedRates(n, only_old, only_new, both, *rates, low, high, change)


def _source_verdict(flags: PairedRates, recall: PairedRates) -> RolloutVerdict:
    if flags.change == "higher" or recall.change == "lower":
        return "worse"
    # A detector that flags nothing has fewer false alarms too, so "better" takes both measures.
    if not (flags.pairs and recall.pairs):
        return "inconclusive"
    quieter = flags.change == "lower" and recall.only_new >= recall.only_old
    return "better" if quieter or recall.change == "higher" else "inconclusive"


def _gaps(sources: Sequence[SourceDiff], not_compared: Sequence[NotCompared]) -> list[str]:
    """Sentences on what could not be measured."""
    gaps = []
    if not_compared:
        gaps.append(f"{counted(len(not_compared), 'source')} could not be compared.")
    if unpaired := sum(not source.pairs for source in sources):
        gaps.append(
            f"Flags are unknown on {counted(unpaired, 'source')}: post both detectors' scores "
            "with the request's id."
        )
    if untested := sum(source.recall is None for source in sources):
        gaps.append(
            f"Recall is unknown on {counted(untested, 'source')}: give both detectors the same "
            "attacks, as two suites or with ids."
        )
    return gaps


def _statement(
    old: str,
    new: str,
    verdict: RolloutVerdict,
    sources: Sequence[SourceDiff],
    not_compared: Sequence[NotCompared],
    confidence: float,
) -> str:
    worse = [source.source for source in sources if source.verdict == "worse"]
    better = sum(source.verdict == "better" for source in sources)
    of_all = f"of {counted(len(sources), 'source')}"
    sure = f"At {exact_percent(confidence)} confidence for all sources together"
    if worse:
        names = first_few(worse, _MOST_NAMED)
        finding = f"{sure}, {new} is worse than {old} on {len(worse):,} {of_all}: {names}."
    elif better:
        finding = (
            f"{sure}, {new} is better than {old} on {better:,} {of_all}, "
            "and is not shown to be worse on any."
        )
    else:
        finding = (
            f"{sure}, {new} is not shown to be better or worse than {old} on any {of_all}, "
            "which does not show that they are equal."
        )
    return " ".join([f"{verdict.capitalize()}.", finding, *_gaps(sources, not_compared)])
