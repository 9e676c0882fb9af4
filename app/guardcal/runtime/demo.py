"""Loading the demo: each story's last few days, played through ingest and recalibration."""

import hashlib
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from guardcal.domain.access import Caller
from guardcal.domain.batch import Batch, Details
from guardcal.domain.panels import MemberScores
from guardcal.domain.stream_limits import StreamLimits
from guardcal.domain.times import from_micros, to_micros
from guardcal.runtime import clock
from guardcal.runtime.demo_stories import PANEL, STORIES, Story, Traffic, attacks_of, traffic_of
from guardcal.runtime.settings import Settings
from guardcal.storage import panels, streams
from guardcal.storage.codecs import RECORD
from guardcal.storage.db.database import Database
from guardcal.workflows.fleet import set_panel
from guardcal.workflows.ingest import ingest
from guardcal.workflows.policy import change_stream_policy
from guardcal.workflows.recalibrate import recalibrate

_CALLER = Caller("demo")
# No more scores will come, and that should neither empty the windows nor page anyone.
_POLICY = {"max_age_seconds": None, "stale_after_seconds": None}


def load_demo(settings: Settings) -> None:
    """A stream or panel that exists already is left as it is, whoever made it."""
    now = clock.now()
    with closing(Database(settings.database_url.get_secret_value())) as database:
        for story in STORIES:
            with database.read() as connection:
                exists = streams.find(connection, story.name) is not None
                members = panels.weights_of(connection, story.name.detector)
            if not exists and (members is None or members.keys() == PANEL.detectors.keys()):
                start = now - timedelta(hours=story.hours)
                if story.of_panel and members is None:
                    set_panel(database, PANEL, _CALLER, start)
                _load_story(database, settings, story, start, now)


def _load_story(
    database: Database, settings: Settings, story: Story, start: datetime, now: datetime
) -> None:
    limits, policy = settings.stream_limits, {**_POLICY, "levels": story.levels}
    stream_id, _ = change_stream_policy(
        database, story.name, policy if story.levels else _POLICY, _CALLER, start, limits
    )
    try:
        if attacks := [(to_micros(start), each) for each in attacks_of(story)]:
            _post(database, _batch(story, attacks, attack=True), start, limits)
        _play(database, settings, story, stream_id, traffic_of(story, now))
    except BaseException:
        # Half a story would pass for a whole one at the next start.
        with database.write() as connection:
            streams.delete(connection, stream_id)
        raise


def _play(
    database: Database, settings: Settings, story: Story, stream_id: int, traffic: Traffic
) -> None:
    audience = replace(settings.audience, has_webhook=False, channels=())
    warm, threshold = None, None
    for first in range(0, len(traffic), story.per_post):
        sent = traffic[first : first + story.per_post]
        at = from_micros(sent[-1][0])
        if story.censored_after and first >= story.censored_after and threshold is not None:
            sent = [(time, each) for time, each in sent if each.profanity <= threshold]
        _post(database, _batch(story, sent, attack=False), at, settings.stream_limits)
        done = recalibrate(
            database, stream_id, warm, tuning=settings.tuning, audience=audience, now=at, force=True
        )
        if done and done.current.record:
            warm, threshold = done.warm, RECORD.validate_json(done.current.record).threshold


def _post(database: Database, batch: Batch, at: datetime, limits: StreamLimits) -> None:
    (outcome,) = ingest(database, [batch], lambda: at, limits)
    if isinstance(outcome, Exception):
        raise outcome


def _batch(story: Story, sent: Traffic, *, attack: bool) -> Batch:
    scores = np.array([each.profanity for _, each in sent], np.float64)
    both = np.array([(each.capitals, each.profanity) for _, each in sent], np.float64)
    return Batch(
        stream=story.name,
        score=np.zeros(len(sent)) if story.of_panel else scores,
        observed=np.array([time for time, _ in sent], np.int64),
        attack=np.full(len(sent), attack),
        details=[
            Details(f"attack-{place}" if attack else f"request-{time}", None, each.tags)
            for place, (time, each) in enumerate(sent)
        ],
        digest=hashlib.sha256(scores.tobytes()).digest(),
        members=MemberScores(tuple(PANEL.detectors), both) if story.of_panel else None,
    )
