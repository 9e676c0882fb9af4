"""The replay against the service itself, and its measures against plain loops."""

from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from guardcal.domain.access import ADMIN, Selection
from guardcal.domain.analysis.backtest import ScoreLog
from guardcal.domain.analysis.backtest_measuring import measure
from guardcal.domain.batch import Batch, Details
from guardcal.domain.calibration.state import Tuning
from guardcal.domain.policy import Policy
from guardcal.domain.stream_limits import StreamLimits
from guardcal.domain.times import from_micros, to_micros
from guardcal.storage import alerts, states
from guardcal.storage.scores.read import group_number
from guardcal.workflows.announce import Audience
from guardcal.workflows.backtest import batch_of, batches, replay
from guardcal.workflows.ingest import ingest
from guardcal.workflows.policy import change_stream_policy
from guardcal.workflows.recalibrate import recalibrate
from tests.support.simulate import NAME, START, benign

DAY = 86_400


def log_of(score, seconds, attack=None, group=None):
    n = len(score)
    time = to_micros(START) + (np.asarray(seconds) * 10**6).astype(np.int64)
    attack = np.zeros(n, bool) if attack is None else attack
    return ScoreLog(NAME, score, time, attack, np.zeros(n, np.int64) if group is None else group)


@pytest.mark.parametrize("engine", ["sqlite"])
def test_a_database_on_the_logs_clock_serves_and_alerts_the_same(database):
    """With equal times, groups, a drift, scores that expire and a silence."""
    rng = np.random.default_rng(0)
    score = np.concatenate([benign(rng, 2600), benign(rng, 600, 2.5), benign(rng, 400)])
    seconds = np.arange(3600) // 30 * 1800 + 4 * DAY * (np.arange(3600) >= 3200)
    users = [f"u{number}" for number in rng.integers(300, size=3600)]
    log = log_of(score, seconds, group=np.array([group_number(user) for user in users]))
    changes = {"window_size": 1000, "max_age_seconds": 2 * DAY}
    replayed = replay(log, Policy(**changes), 200)

    stream_id, _ = change_stream_policy(database, NAME, changes, ADMIN, START, StreamLimits(10))
    seen, served = None, []

    def step(now, force):
        options = {"tuning": Tuning(), "audience": Audience("", False), "now": now}
        recalibrate(database, stream_id, None, force=force, **options)
        with database.read() as connection:
            return states.load(connection, stream_id, Tuning())

    for rows in batches(log, 200, 3 * DAY):
        now = from_micros(log.time[rows][-1])
        while seen and seen.due_at and seen.due_at <= now:
            seen = step(seen.due_at, False)
        served.append(seen and seen.state.published.record.threshold)
        details = [Details(None, user, None) for user in users[rows]]
        batch = Batch(**vars(batch_of(log, rows)) | {"details": details})
        ingest(database, [batch], lambda now=now: now, StreamLimits(10))
        seen = step(now, True)

    with database.read() as connection:
        stored = alerts.listing(connection, Selection(), "", limit=100)[::-1]
    assert [entry and entry.threshold for entry in replayed.met] == served
    assert len({alert.kind for alert in stored}) >= 3
    assert [(a.kind, a.severity, a.started_at, a.resolved_at) for a in replayed.alerts] == [
        (a.kind, a.severity, a.started_at, a.resolved_at) for a in stored
    ]


def test_a_silence_alerts_when_it_would_have_and_a_slow_stream_does_not():
    seconds = np.arange(400) * 3600 + 10 * DAY * (np.arange(400) >= 250)
    log = log_of(benign(np.random.default_rng(1), 400), seconds)
    [alert] = replay(log, Policy(), 100).alerts
    assert alert.started_at == from_micros(log.time[249]) + timedelta(days=3)
    assert alert.resolved_at == from_micros(log.time[250])


def test_only_an_alert_that_is_still_open_gives_advice():
    rng = np.random.default_rng(4)
    score = np.concatenate([benign(rng, 2600), benign(rng, 600, 2.5), benign(rng, 3000)])
    seconds = np.arange(6200) * 60
    still = replay(log_of(score[:3200], seconds[:3200]), Policy(), 200).alerts[0]
    over = replay(log_of(score, seconds), Policy(), 200).alerts[0]
    assert (still.resolved_at, bool(over.resolved_at)) == (None, True)
    assert "`guardcal " in still.summary
    assert still.summary.startswith(over.summary)
    assert not any(words in over.summary for words in ("`guardcal ", "resolves", "Serving"))


@pytest.mark.parametrize("flag", ["above", "below"])
def test_every_rate_matches_a_count_made_score_by_score(flag):
    rng, sign, zone = np.random.default_rng(2), 1 if flag == "above" else -1, "Asia/Kolkata"
    attack = rng.random(2000) < 0.05
    risk = np.round(rng.normal(size=2000) + 2 * attack, 1)
    log = log_of(sign * risk, np.arange(2000) * 150, attack)
    policy = Policy(flag=flag, window_size=500)
    replayed = replay(log, policy, 100)
    result = measure(log, replayed, policy, sign * 1.5, ZoneInfo(zone))

    rows = []
    for i in range(100, 2000):
        start = i // 100 * 100
        if (threshold := replayed.thresholds[i // 100 - 1].threshold) is not None:
            window = sorted(risk[:start][~attack[:start]][-500:], reverse=True)
            cuts = (sign * threshold, window[len(window) // 50], 1.5)
            local = from_micros(log.time[i]).astimezone(ZoneInfo(zone))
            rows.append((local, attack[i], [risk[i] > cut for cut in cuts]))

    def check(compared, belongs):
        for rule, rates in enumerate((compared, compared.percentile, compared.cutoff)):
            for label, rate in ((False, rates.fpr), (True, rates.recall)):
                flags = [f[rule] for local, bad, f in rows if bad == label and belongs(local)]
                assert ((rate.count, rate.total) if rate else (0, 0)) == (sum(flags), len(flags))

    check(result, lambda local: True)
    assert (len(result.days), len(result.hours)) == (4, 24)
    for day in result.days:
        check(day, lambda local, day=day: local.date() == day.day)
    for hour in result.hours:
        check(hour, lambda local, hour=hour: local.hour == hour.hour)
    assert result.certified_share == pytest.approx(1 - 199 / 1999)
