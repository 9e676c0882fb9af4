"""Four sources' last few days, played through ingest and recalibration from real scores."""

import csv
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from importlib.resources import files

import numpy as np

from guardcal.domain.access import Caller
from guardcal.domain.batch import Batch, Details
from guardcal.domain.names import StreamName
from guardcal.domain.stream_limits import StreamLimits
from guardcal.domain.times import from_micros, to_micros
from guardcal.runtime import clock
from guardcal.runtime.settings import Settings
from guardcal.storage import streams
from guardcal.storage.codecs import RECORD
from guardcal.storage.db.database import Database
from guardcal.workflows.ingest import ingest
from guardcal.workflows.policy import change_stream_policy
from guardcal.workflows.recalibrate import recalibrate

FIRST_SOURCE = "demo-steady"

_PER_REQUEST = 100
# No more scores will come, and that should neither empty the windows nor page anyone.
_POLICY = {"max_age_seconds": None, "stale_after_seconds": None}


@dataclass(frozen=True)
class _Story:
    source: str
    seed: int
    hours: int
    english: int
    german: int = 0
    censored_after: int | None = None
    """From this many scores on, the guardrail posts only what it allowed."""


_STORIES = (
    _Story(FIRST_SOURCE, seed=1, hours=96, english=5_000),
    _Story("demo-shifted", seed=2, hours=96, english=3_000, german=3_000),
    _Story("demo-warming-up", seed=3, hours=2, english=97),
    _Story("demo-censored", seed=4, hours=96, english=5_500, censored_after=2_500),
)


@dataclass(frozen=True)
class _Quotation:
    id: str
    score: float
    tags: dict[str, str]


def load_demo(settings: Settings) -> None:
    """A source that exists already is left as it is, whoever made it."""
    now, sample = clock.now(), _sample()
    with closing(Database(settings.database_url.get_secret_value())) as database:
        for story in _STORIES:
            with database.read() as connection:
                exists = streams.find(connection, StreamName(story.source)) is not None
            if not exists:
                _tell(database, settings, story, _traffic(story, sample), now)


def _sample() -> list[_Quotation]:
    text = (files("guardcal.runtime") / "demo_data" / "profanity.csv").read_text("utf-8")
    return [
        _Quotation(f"quotation-{number}", float(row.pop("score")), row)
        for number, row in enumerate(csv.DictReader(text.splitlines()), 1)
    ]


def _traffic(story: _Story, sample: Sequence[_Quotation]) -> list[_Quotation]:
    rng, traffic = np.random.default_rng(story.seed), list[_Quotation]()
    for language, count in (("en", story.english), ("de", story.german)):
        pool = [quotation for quotation in sample if quotation.tags["language"] == language]
        traffic += [pool[i] for i in rng.permutation(len(pool))[:count]]
    return traffic


def _tell(
    database: Database, settings: Settings, story: _Story, traffic: list[_Quotation], now: datetime
) -> None:
    name, start = StreamName(story.source), now - timedelta(hours=story.hours)
    stream_id, _ = change_stream_policy(
        database, name, _POLICY, Caller("demo"), start, settings.stream_limits
    )
    try:
        _play(database, settings, story, stream_id, _requests(traffic, start, now))
    except BaseException:
        # Half a story would pass for a whole one at the next start.
        with database.write() as connection:
            streams.delete(connection, stream_id)
        raise


_Request = list[tuple[int, _Quotation]]
"""Each quotation with its time."""


def _requests(traffic: list[_Quotation], start: datetime, end: datetime) -> Iterator[_Request]:
    times = np.linspace(to_micros(start), to_micros(end), len(traffic) + 1, dtype=np.int64)
    timed = list(zip(times[1:].tolist(), traffic, strict=True))
    return (timed[first : first + _PER_REQUEST] for first in range(0, len(timed), _PER_REQUEST))


def _play(
    database: Database,
    settings: Settings,
    story: _Story,
    stream_id: int,
    requests: Iterator[_Request],
) -> None:
    audience = replace(settings.audience, has_webhook=False, channels=())
    warm, threshold = None, None
    for number, request in enumerate(requests):
        at = from_micros(request[-1][0])
        censoring = story.censored_after and number * _PER_REQUEST >= story.censored_after
        if censoring and threshold is not None:
            request = [(time, q) for time, q in request if q.score <= threshold]
        _post(database, _batch(story.source, request), at, settings.stream_limits)
        done = recalibrate(
            database, stream_id, warm, tuning=settings.tuning, audience=audience, now=at, force=True
        )
        if done and done.current.record:
            warm, threshold = done.warm, RECORD.validate_json(done.current.record).threshold


def _post(database: Database, batch: Batch, at: datetime, limits: StreamLimits) -> None:
    (outcome,) = ingest(database, [batch], lambda: at, limits)
    if isinstance(outcome, Exception):
        raise outcome


def _batch(source: str, request: _Request) -> Batch:
    scores = np.array([quotation.score for _, quotation in request], np.float64)
    return Batch(
        stream=StreamName(source),
        score=scores,
        observed=np.array([time for time, _ in request], np.int64),
        attack=np.zeros(len(request), np.bool_),
        details=[Details(quotation.id, None, quotation.tags) for _, quotation in request],
        digest=hashlib.sha256(scores.tobytes()).digest(),
    )
