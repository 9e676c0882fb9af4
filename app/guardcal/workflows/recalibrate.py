"""Running the step for one stream: read, compute without a lock, commit if nothing changed."""

from dataclasses import dataclass
from datetime import datetime

from guardcal.domain.calibration import replay
from guardcal.domain.calibration.state import State, Tuning
from guardcal.domain.calibration.step import step
from guardcal.domain.calibration.window import RECENT_SIZE, Evidence, extend
from guardcal.domain.scores import Scores
from guardcal.storage import records, states
from guardcal.storage.codecs import RECORD
from guardcal.storage.db.database import Database
from guardcal.storage.records import Current
from guardcal.storage.scores.read import ScoreReader
from guardcal.storage.states import Snapshot
from guardcal.workflows.announce import Audience, announce

MAX_SCORES_PER_STEP = 200_000


@dataclass(frozen=True)
class Warm:
    """A stream's evidence, good for as long as its epoch lasts."""

    epoch: int
    evidence: Evidence


@dataclass(frozen=True)
class Recalibrated:
    current: Current
    warm: Warm | None
    cursor: int
    last_seq: int


def recalibrate(
    database: Database,
    stream_id: int,
    warm: Warm | None,
    *,
    tuning: Tuning,
    audience: Audience,
    now: datetime,
    force: bool,
) -> Recalibrated | None:
    """None if someone else changed the stream meanwhile; nothing is then written."""
    with database.read() as connection:
        seen = states.load(connection, stream_id, tuning)
        if not force and _up_to_date(seen, now):
            unchanged = Current(seen.stream.name, seen.id, seen.revision, seen.record)
            return Recalibrated(unchanged, warm, seen.cursor, seen.last_seq)
        reader = ScoreReader(connection, stream_id, seen.stream.policy.flag)
        state = _amended(seen, reader, now)
        evidence = _evidence(seen, state, warm, reader, now)
        through = min(seen.last_seq, state.cursor + MAX_SCORES_PER_STEP)
        scores = reader.between(state.cursor, through)
    force = force or seen.failing or state is not seen.state
    state, evidence = step(
        seen.stream, state, evidence, scores, through=through, now=now, force=force
    )
    current = _commit(database, seen, state, audience, now)
    if current is None:
        return None
    return Recalibrated(current, Warm(seen.epoch, evidence), through, seen.last_seq)


def _up_to_date(seen: Snapshot, now: datetime) -> bool:
    """Another replica may have done the work since this stream was found due."""
    return seen.cursor == seen.last_seq and (seen.due_at is None or seen.due_at > now)


def _amended(seen: Snapshot, reader: ScoreReader, now: datetime) -> State:
    """The stored state, with whatever people have asked for since."""

    def read(after: int, limit: int) -> Scores:
        return reader.first_live(after, seen.cursor, limit)

    stream, state = seen.stream, seen.state
    if state is None:
        blank = State(stream.policy, seen.cursor, seen.baseline_after)
        state = replay.recover(stream, blank, seen.served, read, now)
    if state.policy != stream.policy:
        state = replay.adopt(stream, state, read, now)
    if seen.removed_from is not None:
        state = replay.forget(stream, state, read, now, seen.removed_from)
    if seen.accept_requested:
        state = replay.accept(stream, state, read, now)
    return state


def _evidence(
    seen: Snapshot, state: State, warm: Warm | None, reader: ScoreReader, now: datetime
) -> Evidence:
    bounds, max_attacks = state.bounds(now), seen.stream.tuning.max_attacks
    unamended = state is seen.state
    if warm and warm.epoch == seen.epoch and unamended:
        behind = state.cursor - warm.evidence.bounds.through
        if behind == 0:
            return warm.evidence
        if 0 < behind <= bounds.size + RECENT_SIZE:
            missed = reader.between(warm.evidence.bounds.through, state.cursor)
            return extend(warm.evidence, missed, bounds, max_attacks)
    lowest_seq = state.published.span[0] if state.published and unamended else 0
    scores = reader.evidence(bounds, max_attacks, lowest_seq)
    return extend(Evidence(bounds), scores, bounds, max_attacks)


def _commit(
    database: Database, seen: Snapshot, state: State, audience: Audience, now: datetime
) -> Current | None:
    published, earlier = state.published, seen.state and seen.state.published
    assert published, "a stream's first step always publishes"
    record = RECORD.dump_json(published.record).decode()
    with database.write() as connection:
        if not states.commit(connection, seen, state, record):
            return None
        if not earlier or published.record.version != earlier.record.version:
            records.add_history(connection, seen.id, published, record)
        if not earlier or published.findings != earlier.findings:
            announce(connection, audience, seen.id, seen.stream.name, published.findings, now)
    return Current(seen.stream.name, seen.id, seen.revision + 1, record)
