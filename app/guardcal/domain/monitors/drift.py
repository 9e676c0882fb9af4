"""Drift of the benign median and p99: what is alerting, and when the window restarts."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import numpy as np

from guardcal.domain.monitors import baseline as monitors
from guardcal.domain.monitors.baseline import LOOKBACK, Monitor, Reading, Run, Summary
from guardcal.domain.scores import NO_GROUP, Scores
from guardcal.domain.times import from_micros, to_micros
from guardcal.stats.arrays import Floats
from guardcal.stats.drift.cusum import BLOCK, LIMIT
from guardcal.stats.drift.dispersion import unsorted
from guardcal.stats.drift.evidence import ALTERNATIVES, ROWS, Direction, Move, QuantileName
from guardcal.stats.quantiles import Quantile

_LIKE_CENSORING: Move = ("p99", "down")
_BRIEF = 1_000
"""A surge that ends sooner than this after a restart may be missed by the young second monitor."""


@dataclass(frozen=True)
class Shift:
    quantile: QuantileName
    direction: Direction
    """In terms of risk."""
    began: int
    """The seq of the last score before the change: an estimate, which can be early or late."""
    began_at: datetime
    alarm: int
    """The seq of the score that raised the alarm."""
    alarm_at: datetime

    @property
    def move(self) -> Move:
        return self.quantile, self.direction


@dataclass(frozen=True)
class Recent:
    """The latest scores. The last `len(waiting)` of them do not make a whole block yet."""

    seq: tuple[int, ...] = ()
    time: tuple[int, ...] = ()
    risk: tuple[float, ...] = ()
    waiting: tuple[float, ...] = ()
    """In the order sent."""
    group: tuple[int, ...] = ()
    """Of the waiting scores."""


@dataclass(frozen=True)
class Drift:
    shifts: tuple[Shift, ...] = ()
    """Open against the baseline, at most one for each quantile."""
    calm_since: tuple[tuple[QuantileName, datetime], ...] = ()
    baseline: Monitor = field(default_factory=Monitor)
    since_restart: Monitor | None = None
    restart: Shift | None = None
    """The latest."""
    surge: Move | None = None
    """What shot up just before it."""
    recent: Recent = Recent()

    @property
    def watching(self) -> bool:
        return self.baseline.ruler is not None

    @property
    def frozen(self) -> bool:
        return self.baseline.summary is not None

    @property
    def baseline_end(self) -> int:
        return self.baseline.end if self.frozen or not self.recent.waiting else self.recent.seq[-1]

    @property
    def baseline_median(self) -> Quantile:
        return self._summary().median

    @property
    def baseline_p99(self) -> Quantile:
        return self._summary().p99

    def _summary(self) -> Summary:
        risk = self.recent.risk
        waiting = risk[len(risk) - len(self.recent.waiting) :]
        return self.baseline.summary or monitors.summarise(
            np.array(self.baseline.filling + waiting)
        )


def watch(drift: Drift, scores: Scores) -> tuple[Drift, tuple[Shift, ...]]:
    """The state after these live benign scores, and the changes that restart the window."""
    recent = drift.recent
    start = len(recent.risk) - len(recent.waiting)
    run = Run(
        np.concatenate((np.array(recent.seq, np.int64), scores.seq)),
        np.concatenate((np.array(recent.time, np.int64), scores.time)),
        np.concatenate((recent.risk, scores.risk)),
        np.concatenate((np.array((NO_GROUP,) * start + recent.group, np.int64), scores.group)),
    )
    as_sent = np.concatenate((recent.waiting, scores.risk[scores.sent.argsort()]))
    restarts: list[Shift] = []
    while len(as_sent) >= BLOCK:
        drift, taken, restart = _until_alarm(drift, run, start, as_sent)
        start, as_sent = start + taken, as_sent[taken:]
        if restart:
            restarts.append(restart)
            surge = monitors.surge(drift.baseline)
            drift = replace(drift, since_restart=Monitor(), restart=restart, surge=surge)
    kept = run[max(start - LOOKBACK + BLOCK, 0) :]
    columns = (kept.seq, kept.time, kept.risk, as_sent, run.group[start:])
    recent = Recent(*(tuple(column.tolist()) for column in columns))
    return replace(drift, recent=recent), tuple(restarts)


def settle(drift: Drift, now: datetime, calm: timedelta) -> Drift:
    """Drop the shifts that have been calm for long enough."""
    over = {quantile for quantile, since in drift.calm_since if since + calm <= now}
    if not over:
        return drift
    return replace(
        drift,
        shifts=tuple(shift for shift in drift.shifts if shift.quantile not in over),
        calm_since=tuple(entry for entry in drift.calm_since if entry[0] not in over),
    )


def settles_at(drift: Drift, calm: timedelta) -> datetime | None:
    return min((since + calm for _, since in drift.calm_since), default=None)


def restarted(drift: Drift) -> Drift:
    """The window was restarted from outside: drop the evidence that has raised no alarm yet."""
    baseline = drift.baseline
    sums = np.zeros(ALTERNATIVES)
    for shift in drift.shifts:
        sums[ROWS[shift.move]] = baseline.sums[ROWS[shift.move]]
    onsets = baseline.onsets
    if drift.recent.seq:
        onsets = ((baseline.seen, drift.recent.seq[-1], drift.recent.time[-1]),) * ALTERNATIVES
    return replace(
        drift,
        baseline=replace(baseline, sums=tuple(sums.tolist()), onsets=onsets),
        since_restart=drift.since_restart and Monitor(),
        surge=None,
        recent=Recent(),
    )


def _until_alarm(
    drift: Drift, run: Run, start: int, as_sent: Floats
) -> tuple[Drift, int, Shift | None]:
    """Take blocks from `start`, up to the first new alarm. Also gives how many scores that was."""
    baseline, later = drift.baseline, drift.since_restart
    count = min(len(as_sent) // BLOCK * BLOCK, baseline.room, (later or baseline).room)
    ahead = run[start : start + count]
    sent = unsorted(as_sent[:count], ahead.risk)
    reading = monitors.read(baseline, ahead, sent)
    later_reading = monitors.read(later, ahead, sent) if later else None
    alerts = _alarms(reading, but=[shift.move for shift in drift.shifts])
    changes = _alarms(later_reading, but=[_LIKE_CENSORING])
    subsides = _subsides(drift, reading)

    blocks = min((subsides or count // BLOCK, *alerts.values(), *changes.values()))
    taken, latest = run[start : start + blocks * BLOCK], run[: start + blocks * BLOCK]
    moved = replace(
        drift,
        baseline=monitors.advance(baseline, taken, reading),
        since_restart=later and monitors.advance(later, taken, later_reading),
        calm_since=_calm_since(drift, taken, reading),
    )
    restart = None
    for move in (move for move, at in alerts.items() if at == blocks):
        moved, shift = _open(moved, move, latest)
        if restart is None and _is_news(drift, shift):
            restart = shift
    change = next((move for move, at in changes.items() if at == blocks), None)
    if change and moved.since_restart and restart is None:
        restart = _shift(change, monitors.onset(moved.since_restart, change, latest), latest)
    if subsides == blocks and drift.restart and restart is None:
        restart = _reversal(drift.restart, latest)
    return moved, blocks * BLOCK, restart


def _subsides(drift: Drift, reading: Reading | None) -> int | None:
    """When a brief flood is over. Its last scores must leave the window that it restarted."""
    young = drift.since_restart and drift.since_restart.seen < _BRIEF
    return reading.subsides(drift.surge) if reading and drift.surge and young else None


def _reversal(change: Shift, latest: Run) -> Shift:
    back: Direction = "down" if change.direction == "up" else "up"
    return _shift((change.quantile, back), (0, change.alarm, to_micros(change.alarm_at)), latest)


def _alarms(reading: Reading | None, but: list[Move]) -> dict[Move, int]:
    alarms = reading.alarms() if reading else {}
    return {move: blocks for move, blocks in alarms.items() if move not in but}


def _is_news(drift: Drift, shift: Shift) -> bool:
    """Whether a shift from the baseline is a change that the window has not followed yet."""
    if shift.move == _LIKE_CENSORING:
        return False
    return drift.restart is None or (not drift.shifts and shift.began >= drift.restart.alarm)


def _shift(move: Move, began: monitors.Mark, latest: Run) -> Shift:
    _, seq, time = began
    return Shift(*move, seq, from_micros(time), int(latest.seq[-1]), from_micros(latest.time[-1]))


def _open(drift: Drift, move: Move, latest: Run) -> tuple[Drift, Shift]:
    began = monitors.onset(drift.baseline, move, latest)
    shift = _shift(move, began, latest)
    opened = replace(
        drift,
        baseline=monitors.freeze(drift.baseline, began),
        shifts=(*(other for other in drift.shifts if other.quantile != shift.quantile), shift),
        calm_since=tuple(entry for entry in drift.calm_since if entry[0] != shift.quantile),
    )
    return opened, shift


def _calm_since(
    drift: Drift, taken: Run, reading: Reading | None
) -> tuple[tuple[QuantileName, datetime], ...]:
    """For each open shift whose evidence is under half of the limit, since when."""
    if reading is None:
        return ()
    blocks = len(taken.risk) // BLOCK
    before, calm = dict(drift.calm_since), {}
    for shift in drift.shifts:
        high = np.flatnonzero(reading.level(shift.move)[:blocks] >= LIMIT / 2)
        first = high[-1] + 1 if len(high) else 0
        if first == 0 and shift.quantile in before:
            calm[shift.quantile] = before[shift.quantile]
        elif first < blocks:
            calm[shift.quantile] = from_micros(taken.time[(first + 1) * BLOCK - 1])
    return tuple(calm.items())
