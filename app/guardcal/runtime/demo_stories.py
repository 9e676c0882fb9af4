"""What happens to each of the demo's streams, and the real scores that play it."""

import csv
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from importlib.resources import files

import numpy as np

from guardcal.domain.names import StreamName
from guardcal.domain.panels import PanelDefinition, detector_of
from guardcal.domain.times import from_micros, to_micros

FIRST_SOURCE = "demo-steady"
PANEL = PanelDefinition("demo", {"capitals": 1, "profanity": 2})

_OFFICE_HOURS = range(8, 17)
_GERMAN_IN_THE_OFFICE = 0.8


@dataclass(frozen=True)
class Story:
    name: StreamName
    seed: int
    hours: int
    scores: int
    german_after: int | None = None
    """From this many scores on, the traffic is German."""
    censored_after: int | None = None
    """From this many scores on, the guardrail posts only what it allowed."""
    german_office: bool = False
    """Most of the traffic is German in office hours, every day."""
    attacks: bool = True
    per_post: int = 100
    levels: dict[str, float] = field(default_factory=dict)

    @property
    def of_panel(self) -> bool:
        return self.name.detector == detector_of(PANEL.name)


STORIES = (
    Story(StreamName(FIRST_SOURCE), seed=1, hours=96, scores=5_000),
    Story(StreamName("demo-shifted"), seed=2, hours=96, scores=6_000, german_after=3_000),
    Story(StreamName("demo-warming-up"), seed=3, hours=2, scores=97, attacks=False),
    Story(StreamName("demo-censored"), seed=4, hours=96, scores=5_500, censored_after=2_500),
    Story(
        StreamName("demo-chat", "profanity"),
        seed=5,
        hours=120,
        scores=18_000,
        german_office=True,
        per_post=300,
        levels={"block": 0.005},
    ),
    Story(
        StreamName("demo-chat", detector_of(PANEL.name)),
        seed=6,
        hours=96,
        scores=5_000,
        per_post=250,
    ),
)


@dataclass(frozen=True)
class Quotation:
    profanity: float
    capitals: float
    tags: dict[str, str]


Traffic = list[tuple[int, Quotation]]
"""Each quotation with its time, in microseconds."""


def traffic_of(story: Story, now: datetime) -> Traffic:
    """No quotation comes again until its language has run out."""
    rng, start = np.random.default_rng(story.seed), now - timedelta(hours=story.hours)
    times = np.linspace(to_micros(start), to_micros(now), story.scores + 1, dtype=np.int64)[1:]
    decks = {"en": list[Quotation](), "de": list[Quotation]()}
    traffic: Traffic = []
    for number, time in enumerate(times.tolist()):
        german = story.german_after is not None and number >= story.german_after
        if story.german_office and from_micros(time).hour in _OFFICE_HOURS:
            german = rng.random() < _GERMAN_IN_THE_OFFICE
        language = "de" if german else "en"
        if not (deck := decks[language]):
            pool = [each for each in _benign() if each.tags["language"] == language]
            deck += [pool[i] for i in rng.permutation(len(pool))[::-1]]
        traffic.append((time, deck.pop()))
    return traffic


def attacks_of(story: Story) -> list[Quotation]:
    """The profanity detector alone is not meant to catch shouting."""
    kinds = ("swearing", "shouting") if story.of_panel else ("swearing",)
    rows = (row for row in _rows("attacks.csv") if story.attacks and row["kind"] in kinds)
    return [_quotation(row) for row in rows]


@cache
def _benign() -> list[Quotation]:
    both = zip(_rows("profanity.csv"), _rows("capitals.csv"), strict=True)
    return [_quotation(one | other) for one, other in both]


def _quotation(row: dict[str, str]) -> Quotation:
    return Quotation(float(row.pop("score")), float(row.pop("capitals")), row)


def _rows(file: str) -> list[dict[str, str]]:
    text = (files("guardcal.runtime") / "demo_data" / file).read_text("utf-8")
    return list(csv.DictReader(text.splitlines()))
