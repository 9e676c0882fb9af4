"""The stretches of a stream whose scores give false rates: a censored feed, a stuck detector."""

from dataclasses import replace
from typing import Literal

from guardcal.domain.calibration.decisions import Decisions, Gap
from guardcal.domain.calibration.journal import Journal
from guardcal.domain.calibration.window import Evidence
from guardcal.domain.monitors import censoring
from guardcal.domain.scores import Flags

Distortion = Literal["censored_feed", "constant_scores"]


def cause_of(gap: Gap) -> Distortion:
    return "censored_feed" if gap.risk is None else "constant_scores"


def distorted(journal: Journal) -> list[Gap]:
    """The gaps, each from where its fault began. A censored one is opened only at the alarm."""
    events = (*(entry.event for entry in journal.entries), *journal.decisions.open.values())
    began = {
        e.found.seq: e.began.seq for e in events if (e.kind, e.verb) == (censoring.KIND, "raised")
    }
    return [
        replace(gap, after=began.get(gap.after, gap.after)) if gap.risk is None else gap
        for gap in journal.decisions.gaps
    ]


def among_flags(decisions: Decisions, evidence: Evidence) -> tuple[list[Distortion], Flags]:
    """What distorts the measured rate, and the newest of its stamps, which nothing does."""
    seq, flags = evidence.live.seq, evidence.flags
    oldest = int(seq.min()) if len(seq) else evidence.bounds.through + 1
    # The stamps from before the window have no seqs, and are taken to lie right before it.
    first = oldest - max(len(flags) - len(seq), 0)
    gaps = [gap for gap in decisions.gaps if gap.through >= first]
    if not gaps:
        return [], flags
    since = int((seq > max(gap.through for gap in gaps)).sum())
    return sorted({cause_of(gap) for gap in gaps}), flags[max(len(flags) - since, 0) :]
